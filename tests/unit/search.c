/* The quantizer's decisions, on scripted times and losses. */
#include "unit.h"

#include "base/random.h"
#include "experiment/quality/tally.h"
#include "workflows/optimize/upgrades.h"

#include <math.h>

void test_levels_that_are_no_faster_are_dropped(void **state)
{
    osc_layer_trade with_dot_product = {.time_ns = {100, 55, 30, 29}};
    osc_layer_trade without = {.time_ns = {100, 105, 104, 70}};
    osc_layer_trade never_faster = {.time_ns = {100, 140, 95, NAN}};
    osc_layer_trade never_ran = {.time_ns = {NAN, NAN, NAN, NAN}};
    osc_drop_slow_levels(&with_dot_product);
    osc_drop_slow_levels(&without);
    osc_drop_slow_levels(&never_faster);
    osc_drop_slow_levels(&never_ran);
    assert_int_equal(osc_fastest_level(&with_dot_product), 2);
    assert_true(with_dot_product.time_ns[1] == 55);
    assert_int_equal(osc_fastest_level(&without), 3);
    assert_true(isnan(without.time_ns[1]) && isnan(without.time_ns[2]));
    assert_int_equal(osc_fastest_level(&never_faster), 0);
    assert_int_equal(osc_fastest_level(&never_ran), 0);
}

enum { LAYERS = 5, CHOICES = 1 << (2 * LAYERS) };

/* The least time of any choice of levels within a loss. */
static double least_time_within(const osc_layer_trade *trades, double most_loss)
{
    double least_ns = INFINITY;
    for (unsigned choice = 0; choice < CHOICES; choice++) {
        double ns = 0, loss = 0;
        for (size_t i = 0; i < LAYERS; i++) {
            ns += trades[i].time_ns[choice >> (2 * i) & 3];
            loss += trades[i].loss[choice >> (2 * i) & 3];
        }
        least_ns = loss <= most_loss ? fmin(least_ns, ns) : least_ns;
    }
    return least_ns;
}

void test_each_start_of_the_upgrades_is_the_fastest_for_its_loss(void **state)
{
    for (uint64_t seed = 0; seed < 50; seed++) {
        uint64_t random = seed;
        osc_layer_trade trades[LAYERS] = {0};
        for (osc_layer_trade *t = trades; t < trades + LAYERS; t++) {
            t->time_ns[0] = 1 + 100 * osc_random_unit(&random);
            for (size_t level = 1; level < OSC_MOST_LEVELS; level++) {
                t->time_ns[level] = t->time_ns[level - 1] * (0.3 + osc_random_unit(&random));
                t->loss[level] = t->loss[level - 1] + osc_random_unit(&random);
            }
            osc_drop_slow_levels(t);
        }
        osc_arena arena = {0};
        osc_upgrades upgrades = osc_order_upgrades(&arena, trades, LAYERS);
        for (size_t count = 0; count <= upgrades.len; count++) {
            int64_t levels[LAYERS];
            osc_apply_upgrades(&upgrades, count, levels, LAYERS);
            double ns = 0, loss = 0;
            for (size_t i = 0; i < LAYERS; i++) {
                ns += trades[i].time_ns[levels[i]];
                loss += trades[i].loss[levels[i]];
                if (count == upgrades.len)
                    assert_int_equal(levels[i], osc_fastest_level(&trades[i]));
            }
            assert_true(ns <= least_time_within(trades, loss) + 1e-9);
            if (count + 2 <= upgrades.len)
                assert_in_range(osc_halfway_upgrade(&upgrades, count, upgrades.len), count + 1,
                                upgrades.len - 1);
        }
        osc_arena_free(&arena);
    }
}

/* Of 20 requests with two logits each, these many are far off, and the others are exact. */
static osc_quality_figure kl_with_outliers(osc_arena *arena, int outliers)
{
    static const float expected[] = {0, 0}, far_off[] = {0, 4};
    osc_quality_limits limits = {.is_set[OSC_KL] = true, .values[OSC_KL] = 1};
    osc_quality_tally tally = {
        .limits = &limits, .inputs = &(osc_ports){0}, .outputs = &(osc_ports){0}};
    osc_feed original = {.name = "logits",
                         .shape = {OSC_FLOAT32, 2, (int64_t[]){1, 2}},
                         .data = {(const char *)expected, sizeof expected}};
    for (int i = 0; i < 20; i++) {
        osc_feed got = original;
        got.data.at = (const char *)(i < outliers ? far_off : expected);
        osc_quality_tally_add(&tally,
                              &(osc_compared_request){.label = "request",
                                                      .expected = {.at = &original, .len = 1},
                                                      .got = {.at = &got, .len = 1}});
    }
    osc_quality quality = osc_quality_tally_result(&tally, arena);
    osc_quality_tally_close(&tally);
    assert_true(quality.figures.len > 0);
    return quality.figures.at[0];
}

void test_one_outlier_counts_in_the_kl_but_not_in_its_margin(void **state)
{
    osc_arena arena = {0};
    osc_quality_figure one = kl_with_outliers(&arena, 1), two = kl_with_outliers(&arena, 2);
    assert_true(fabs(one.value - log(cosh(2)) / 20) < 1e-5);
    assert_true(one.cautious_value < one.value + 1e-5);
    assert_true(two.cautious_value > 2 * two.value);
    osc_arena_free(&arena);
}
