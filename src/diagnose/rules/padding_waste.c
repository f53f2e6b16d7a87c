/* Real inputs of which much is padding. */
#include "diagnose/rules/context.h"

#include "model/inputs/real_request.h"

/* Batches that are sorted by length, or padded to a multiple of 8, stay below this. */
#define LEAST_PADDING 0.2
/* A few more rows cost a product nothing, since it then waits for its weight. */
#define LEAST_PADDED_TOKENS 8
#define LEAST_SHARE_OF_LAYERS 0.25

typedef struct {
    double tokens, padded; /* in all the requests */
    double needless;       /* padding after the end of each batch's longest text */
    osc_ints rows;         /* each request's batch times its length */
} padding;

static bool has_ids_like(const osc_feeds *feeds, const osc_feed *mask)
{
    for (const osc_feed *feed = feeds->at; feed < feeds->at + feeds->len; feed++)
        if (feed != mask && feed->shape.rank == 2 && !osc_dtype_is_float(feed->shape.type) &&
            feed->shape.dims[0] == mask->shape.dims[0] &&
            feed->shape.dims[1] == mask->shape.dims[1])
            return true;
    return false;
}

static void count_padding(osc_diagnosis *c, const osc_feeds *feeds, padding *sum)
{
    const osc_feed *mask = osc_token_mask(feeds);
    if (!mask || mask->fill != OSC_FILL_DATA || !has_ids_like(feeds, mask))
        return;
    size_t batch = (size_t)mask->shape.dims[0], length = (size_t)mask->shape.dims[1];
    size_t real = 0, longest = 0;
    for (size_t row = 0; row < batch; row++) {
        size_t own = 0;
        for (size_t i = 0; i < length; i++)
            own += osc_element_get(mask->shape.type, mask->data.at, row * length + i) > 0;
        real += own;
        longest = OSC_MAX(longest, own);
    }
    /* With no positive value, it is an additive mask. */
    if (!real)
        return;
    sum->tokens += (double)(batch * length);
    sum->padded += (double)(batch * length - real);
    sum->needless += (double)(batch * (length - longest));
    OSC_PUSH(c->arena, sum->rows, (int64_t)(batch * length));
}

/* A model that has had skip-padding has layers, but none with a row for each padded token. */
static bool is_padded_layer(const osc_step *step, const padding *sum)
{
    const osc_shape *result = osc_step_output(step, 0);
    double rows = osc_shape_elements(result) / (double)osc_shape_dim(result, -1);
    bool has_all_rows = false;
    for (size_t i = 0; i < sum->rows.len; i++)
        has_all_rows |= rows == (double)sum->rows.at[i];
    return has_all_rows && step->on_cpu && step->kind == OSC_OP_MATMUL &&
           step->cost.weight_bytes > 0;
}

static bool skips_padding(const osc_diagnosis *c)
{
    OSC_EACH_STEP (c->steps, step)
        if (strstr(step->name, "skip-padding"))
            return true;
    return false;
}

static void check(osc_diagnosis *c)
{
    if (!c->live || !c->live->feeds || skips_padding(c))
        return;
    const osc_request_mix *mix = c->live->mix;
    padding sum = {0};
    int64_t requests = osc_pass_runs(mix);
    for (int64_t i = 0; i < requests; i++)
        count_padding(c, mix ? &mix->requests.at[i] : c->live->feeds, &sum);
    double share = sum.padded / sum.tokens;
    if (!(share >= LEAST_PADDING) || sum.padded < LEAST_PADDED_TOKENS * (double)requests)
        return;
    /* The layers stay open to other rules, since a fault in them is one with any inputs. */
    osc_suspects layers = {0};
    osc_finding_draft draft = {0};
    OSC_EACH_STEP (c->steps, step) {
        if (!is_padded_layer(step, &sum))
            continue;
        OSC_PUSH(c->arena, layers.steps, step);
        layers.ns += step->ns;
        osc_name_once(c, &draft.ops, step->op);
    }
    if (layers.ns < LEAST_SHARE_OF_LAYERS * c->steps->run_ns)
        return;
    draft.at_stake_ns = share * layers.ns;
    draft.message = osc_say(
        c, "%s of the tokens are padding (%s of %s a request), and each layer computes them all.",
        osc_show_share(share).text, osc_show_count(sum.padded / (double)requests).text,
        osc_show_count(sum.tokens / (double)requests).text);
    const char *by_hand =
        sum.needless > sum.padded / 2
            ? "Pad only to the longest text of each batch, as padding=\"longest\" does; a model of "
              "a fixed length has to be exported with a free one."
            : "Sort the texts by length before batching them.";
    draft.remedy = osc_rewrite_remedy(c, "skip-padding", &layers, NULL);
    if (draft.remedy.applies == OSC_APPLIES) {
        draft.fix = osc_say(c, "%s Or compute only the real tokens:\n%s", by_hand,
                            osc_say_optimize(c, &draft.remedy));
    } else {
        draft.remedy = osc_manual_remedy("pad-less");
        draft.fix = by_hand;
    }
    osc_raise(c, &draft);
}

const osc_rule osc_rule_padding_waste = {
    .id = "padding-waste",
    .summary = "Much of the work goes to padded tokens.",
    .evidence =
        "In the real inputs of --data or --inputs, the attention mask hides at least a fifth of "
        "the tokens, and at least 8 in a request. The matrix products with weights still compute "
        "those tokens, and they take at least a quarter of the run on the CPU.",
    .stake = "The padding's share of the time of those products.",
    .advice = "Pad each batch only to its longest text, and sort the texts by length before "
              "batching. Or run `ortscope optimize IN OUT --allow skip-padding`.",
    .check = check,
};
