/* scikit-learn's converter ends a classifier with ZipMap, which builds a map for each row. */
#include "rewrite/match/emit.h"
#include "rewrite/match/pattern.h"
#include "rewrite/match/query.h"

static const char *const PATTERNS[] = {"maps=ai.onnx.ml:ZipMap(scores)", NULL};

static void rewrite_match(osc_rewrite_context *c, const osc_match *match)
{
    uint32_t maps = osc_captured(match, "maps"), scores = osc_captured(match, "scores");
    osc_value output = c->model->values.at[maps];
    if (!output.is_output || output.graph != OSC_MAIN_GRAPH || output.consumer_count) {
        osc_decline(c, "its maps are needed inside the model");
        return;
    }
    if (!c->is_trial) {
        osc_shape shape = {.type = OSC_FLOAT32,
                           .rank = osc_rank_of(c, scores) == 1 ? 1 : 2,
                           .dims = (int64_t[]){-1, -1}};
        osc_declare(c, maps, OSC_AS_OUTPUT, &shape, true);
        c->model->values.at[maps].declared[OSC_AS_INNER] = (osc_str){0};
    }
    osc_replace(c, maps, scores);
    OSC_PUSH(c->arena, c->notes,
             osc_arena_printf(c->arena,
                              "\"%s\" is now a tensor with a column for each class, in the order "
                              "of the maps' labels.",
                              output.name));
}

const osc_rewrite osc_rewrite_drop_zipmap = {
    .name = "drop-zipmap",
    .family = OSC_FAMILY_SLOW_OPERATORS,
    .summary = "Returns a classifier's probabilities as a tensor, and not as a map for each row.",
    .changes = "it changes the type of an output",
    .keeps_numbers = true,
    .patterns = PATTERNS,
    .rewrite_match = rewrite_match,
};
