/* Goes by the names and shapes that the graph declares for its outputs. */
#include "model/inputs/usual_limit.h"

#include "base/text.h"

/* Such as a reranker's score, which has neither a direction nor a top class. */
static bool is_one_number_per_item(const osc_shape *shape)
{
    return shape->rank == 1 || (shape->rank == 2 && shape->dims[1] == 1);
}

const char *osc_usual_limit(const osc_model *model)
{
    const osc_ids *outputs = model ? &model->graphs.at[OSC_MAIN_GRAPH].outputs : NULL;
    bool has_vector = !outputs;
    for (size_t i = 0; outputs && i < outputs->len; i++) {
        const osc_value *output = &model->values.at[outputs->at[i]];
        if (is_one_number_per_item(&output->shape))
            continue;
        if (output->shape.rank == 2 && osc_mentions(output->name, "logit prob score class"))
            return "top1=0.98";
        has_vector = true;
    }
    return has_vector ? "cosine=0.995" : "snr=30";
}
