/* ONNX Runtime frees a weight once all its readers have prepacked it, and the trace then leaves it
 * out of their inputs. That shows which kinds of input this release prepacks on this machine. */
#include "diagnose/held_weights.h"

#include "base/version.h"

/* From this release on, a copy that equals an earlier one is dropped as soon as it is made. */
#define SHARES_COPIES_SINCE "1.21"

typedef struct {
    const osc_model *model;
    osc_intern packed_kinds;
    bool prepacks;
} survey;

static uint64_t kind_of_input(const osc_node *node, uint32_t position, const osc_weight *weight)
{
    return osc_mix(osc_hash(osc_str_of(node->op)) + position) +
           ((uint64_t)weight->shape.rank << 32) + weight->shape.type;
}

static bool is_listed(osc_shapes shapes, const osc_shape *shape)
{
    for (const osc_shape *each = shapes.at; each && each < shapes.at + shapes.len; each++)
        if (each->rank == shape->rank &&
            (!shape->rank || !memcmp(each->dims, shape->dims, shape->rank * sizeof *shape->dims)))
            return true;
    return false;
}

static void learn_from_step(survey *s, const osc_step *step, const osc_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        const osc_weight *weight = osc_value_constant(s->model, node->inputs[i]);
        if (weight && step->in.len && !is_listed(step->in, &weight->shape)) {
            uint64_t kind = kind_of_input(node, i, weight);
            osc_intern_add(&s->packed_kinds, OSC_KEY(kind));
        }
    }
}

/* Every release prepacks a product's float matrix, even one that other readers keep in the trace.
 */
static bool is_packed(const survey *s, const osc_node *node, uint32_t position,
                      const osc_weight *weight)
{
    uint64_t kind = kind_of_input(node, position, weight);
    bool is_float_matrix = weight->shape.type == OSC_FLOAT32 && weight->shape.rank == 2;
    bool is_product = osc_node_is(node, "MatMul Gemm com.microsoft:FusedMatMul "
                                        "com.microsoft:FusedGemm");
    return s->prepacks && ((is_product && position == 1 && is_float_matrix) ||
                           osc_intern_find(&s->packed_kinds, OSC_KEY(kind)) != OSC_NONE);
}

typedef struct {
    bool plain, packed;
} forms;

static void add_inputs(const survey *s, const osc_node *node, forms *of_value,
                       osc_held_weights *held)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        const osc_weight *weight = osc_value_weight(s->model, node->inputs[i]);
        if (!weight)
            continue;
        double bytes = fmax(osc_shape_bytes(&weight->shape), 0);
        forms *known = &of_value[node->inputs[i]];
        if (osc_value_constant(s->model, node->inputs[i]) && is_packed(s, node, i, weight)) {
            held->made_bytes += bytes;
            held->original_bytes += known->packed ? 0 : bytes;
            known->packed = true;
        } else {
            held->plain_bytes += known->plain ? 0 : bytes;
            known->plain = true;
        }
    }
}

osc_held_weights osc_find_held_weights(osc_arena *arena, const osc_join *join,
                                       const osc_steps *steps, const char *release, bool prepacks)
{
    const osc_model *model = join->optimized;
    bool *ran_on_cpu = model ? OSC_NEW(arena, bool, model->nodes.len) : NULL;
    forms *of_value = model ? OSC_NEW(arena, forms, model->values.len) : NULL;
    if (!ran_on_cpu || !of_value)
        return (osc_held_weights){NAN, NAN, NAN, NAN};
    survey s = {.model = model, .packed_kinds.arena = arena, .prepacks = prepacks};
    OSC_EACH_STEP (steps, step) {
        const osc_node *node = join->links[step->place].ran;
        if (node && step->on_cpu) {
            ran_on_cpu[node - model->nodes.at] = true;
            learn_from_step(&s, step, node);
        }
    }
    /* A branch that was not taken is loaded too. With a device, it is taken to be there. */
    osc_held_weights held = {0};
    for (size_t n = 0; n < model->nodes.len; n++)
        if (ran_on_cpu[n] || !steps->has_device)
            add_inputs(&s, &model->nodes.at[n], of_value, &held);
    held.packed_bytes =
        osc_version_at_least(release, SHARES_COPIES_SINCE) ? held.original_bytes : held.made_bytes;
    return held;
}
