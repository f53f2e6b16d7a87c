/* What `tune` would try on providers and releases that the other tests cannot run. */
#include "unit.h"

#include "workflows/tune/tune_space.h"

/* The first group with this setting, or an empty one. */
static osc_texts group_of(osc_arena *arena, osc_tune_target target, const char *setting)
{
    osc_setting_groups groups = osc_tune_settings(arena, OSC_GOAL_LATENCY, &target);
    for (size_t i = 0; i < groups.len; i++)
        if (osc_same(groups.at[i].at[0], setting))
            return groups.at[i];
    return (osc_texts){0};
}

void test_settings_follow_the_provider_and_the_release(void **state)
{
    static const struct {
        const char *ep, *version;
        unsigned traits;
        const char *setting;
        size_t count;
    } cases[] = {
        {"rocm", "1.22.0", 0, "ep-option.tunable_op_enable=1", 2},
        {"cuda", "1.19.2", OSC_HAS_CONVS, "ep-option.cudnn_conv_algo_search=HEURISTIC", 1},
        {"cuda", "1.20.0", OSC_HAS_CONVS, "ep-option.cudnn_conv_algo_search=HEURISTIC", 0},
        {"cuda", "1.24.4", OSC_SUITS_XQA, "env.ORT_ENABLE_XQA=1", 1},
        {"cuda", "1.32.0", OSC_SUITS_XQA, "env.ORT_ENABLE_XQA=1", 0},
        {"trt", "1.32.0", OSC_HAS_FLOAT32_LAYERS, "ep-option.trt_fp16_enable=1", 0},
        {"trt", "1.32.0", OSC_HAS_FLOAT32_LAYERS | OSC_MAY_LOSE_QUALITY,
         "ep-option.trt_fp16_enable=1", 1},
    };
    osc_arena arena = {0};
    for (size_t i = 0; i < OSC_COUNT_OF(cases); i++) {
        osc_tune_target target = {.setup = {.ep = cases[i].ep, .opt_level = -1},
                                  .version = cases[i].version,
                                  .traits = cases[i].traits};
        osc_texts group = group_of(&arena, target, cases[i].setting);
        assert_int_equal(group.len, cases[i].count);
        if (group.len > 1)
            assert_string_equal(group.at[1], "ep-option.tunable_op_tuning_enable=1");
    }
    osc_arena_free(&arena);
}
