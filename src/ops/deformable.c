/* Multi-scale deformable attention. Each number of levels has a name, as it has a body of its own.
 */
#include "ops/provider.h"

#include <inttypes.h>
#include <string.h>

enum { VALUE, LEVELS, OFFSETS, SCALE, SHIFT, WEIGHTS };
enum { HEAD_AXIS = 2, MOST_AXES = 6 };

/* Whether the axes after the heads, all but the last `spare`, are [levels, points] or their
 * product.
 */
static bool has_points(const osc_op_tensor *tensor, size_t spare, int64_t levels, size_t *points)
{
    if (tensor->rank != 4 + spare && tensor->rank != 5 + spare)
        return false;
    bool is_flat = tensor->rank == 4 + spare;
    return (is_flat ? tensor->dims[3] % levels == 0 : tensor->dims[3] == levels) &&
           !__builtin_mul_overflow(tensor->dims[3], is_flat ? 1 : tensor->dims[4], points);
}

static OrtStatus *check_shapes(osc_op_call *call, osc_deformable_task *task)
{
    const osc_op_tensor *value = &call->inputs[VALUE], *levels = &call->inputs[LEVELS];
    const osc_op_tensor *offsets = &call->inputs[OFFSETS], *weights = &call->inputs[WEIGHTS];
    int count = call->node->op->variant;
    size_t located, weighted;
    if (value->rank != 4 || value->dims[1] > INT32_MAX)
        return osc_op_fail(call->node,
                           "value is %s, and must be [batch,pixels,heads,depth] with fewer than "
                           "2^31 pixels",
                           osc_op_dims_text(call, value));
    if (levels->rank != 2 || levels->dims[0] != count || levels->dims[1] != 2)
        return osc_op_fail(call->node, "levels is %s, and must be [%d,2]",
                           osc_op_dims_text(call, levels), count);
    if (!has_points(offsets, 1, count, &located) || offsets->dims[offsets->rank - 1] != 2 ||
        offsets->dims[0] != value->dims[0] || offsets->dims[HEAD_AXIS] != value->dims[HEAD_AXIS])
        return osc_op_fail(
            call->node, "offsets is %s, and must be [%" PRId64 ",queries,%" PRId64 ",%d,points,2]",
            osc_op_dims_text(call, offsets), value->dims[0], value->dims[HEAD_AXIS], count);
    if (!has_points(weights, 0, count, &weighted) || weighted != located ||
        memcmp(weights->dims, offsets->dims, 3 * sizeof *offsets->dims) != 0)
        return osc_op_fail(call->node, "weights is %s, and must have one for each pair in %s",
                           osc_op_dims_text(call, weights), osc_op_dims_text(call, offsets));
    task->batch = (size_t)value->dims[0];
    task->pixels = (size_t)value->dims[1];
    task->heads = (size_t)value->dims[HEAD_AXIS];
    task->depth = (size_t)value->dims[3];
    task->queries = (size_t)offsets->dims[1];
    task->level_count = (size_t)count;
    /* An empty tensor may claim any number of points. */
    task->points = offsets->count ? located / task->level_count : 0;
    return NULL;
}

static OrtStatus *read_levels(osc_op_call *call, osc_deformable_task *task)
{
    const int64_t *sizes = call->inputs[LEVELS].data;
    int64_t total = 0;
    for (size_t i = 0; i < 2 * task->level_count; i++) {
        if (sizes[i] < 1 || sizes[i] > OSC_DEFORMABLE_MAX_SIDE)
            return osc_op_fail(call->node, "levels holds %" PRId64 ", and a side must be 1 to %d",
                               sizes[i], OSC_DEFORMABLE_MAX_SIDE);
        total += i % 2 ? sizes[i - 1] * sizes[i] : 0;
    }
    if (total != (int64_t)task->pixels)
        return osc_op_fail(call->node, "the levels have %" PRId64 " pixels, but value has %zu",
                           total, task->pixels);
    int32_t first_pixel = 0;
    for (size_t i = 0; i < task->level_count; i++) {
        task->levels[i].height = (int32_t)sizes[2 * i];
        task->levels[i].width = (int32_t)sizes[2 * i + 1];
        task->levels[i].first_pixel = first_pixel;
        first_pixel += task->levels[i].height * task->levels[i].width;
    }
    return NULL;
}

static OrtStatus *read_factor(osc_op_call *call, size_t input, size_t points,
                              osc_deformable_factor *out)
{
    const osc_op_tensor *operand = &call->inputs[input], *offsets = &call->inputs[OFFSETS];
    size_t steps[MOST_AXES] = {0}, step = 1;
    bool fits = operand->rank <= offsets->rank;
    for (size_t back = 1; fits && back <= operand->rank; back++) {
        size_t axis = offsets->rank - back;
        int64_t size = operand->dims[operand->rank - back];
        fits = size == 1 || (size == offsets->dims[axis] && axis != HEAD_AXIS);
        steps[axis] = size == 1 ? 0 : step;
        step *= (size_t)size;
    }
    if (!fits)
        return osc_op_fail(call->node, "%s is %s, and must broadcast to %s alike for all heads",
                           call->node->op->inputs[input].name, osc_op_dims_text(call, operand),
                           osc_op_dims_text(call, offsets));
    size_t point_step = steps[offsets->rank - 2];
    bool has_level_axis = offsets->rank == MOST_AXES;
    *out = (osc_deformable_factor){.data = operand->data,
                                   .batch_step = steps[0],
                                   .query_step = steps[1],
                                   .level_step = has_level_axis ? steps[3] : points * point_step,
                                   .point_step = point_step,
                                   .y_step = steps[offsets->rank - 1]};
    return NULL;
}

static OrtStatus *compute(osc_op_call *call)
{
    const osc_op_tensor *in = call->inputs;
    osc_deformable_task task = {.half = call->node->type == OSC_FLOAT16,
                                .value = in[VALUE].data,
                                .offsets = in[OFFSETS].data,
                                .weights = in[WEIGHTS].data};
    OSC_OP_TRY(check_shapes(call, &task));
    int64_t dims[] = {in[VALUE].dims[0], in[OFFSETS].dims[1], 0};
    if (__builtin_mul_overflow(task.heads, task.depth, &dims[2]))
        return osc_op_fail(call->node, "value is %s, which is too large",
                           osc_op_dims_text(call, &in[VALUE]));
    OSC_OP_TRY(read_levels(call, &task));
    OSC_OP_TRY(read_factor(call, SCALE, task.points, &task.scale));
    OSC_OP_TRY(read_factor(call, SHIFT, task.points, &task.shift));
    OSC_OP_TRY(osc_op_output(call, 0, dims, OSC_COUNT_OF(dims), &task.out));
    return dims[0] && dims[2] ? osc_op_run_deformable(call, &task) : NULL;
}

static void shape(const osc_op_node *node, const osc_op_shape *inputs, osc_op_shape *out)
{
    (void)node;
    const osc_op_dim *value = inputs[VALUE].dims, unknown = {-1, NULL};
    if (inputs[VALUE].rank != 4)
        return;
    out->rank = 3;
    out->dims[0] = value[0];
    out->dims[1] = inputs[OFFSETS].rank > 1 ? inputs[OFFSETS].dims[1] : unknown;
    out->dims[2].name = NULL;
    if (value[2].size < 0 || value[3].size < 0 ||
        __builtin_mul_overflow(value[2].size, value[3].size, &out->dims[2].size))
        out->dims[2] = unknown;
}

static const osc_op_port INPUTS[] = {
    {.name = "value"},   {.name = "levels", .type = OSC_INT64, .is_on_host = true},
    {.name = "offsets"}, {.name = "scale"},
    {.name = "shift"},   {.name = "weights"},
    {.name = NULL}};

#define OP(levels)                                                                          \
    {                                                                                       \
        .name = "DeformableAttention" #levels, .half_name = "DeformableAttention" #levels,  \
        .inputs = INPUTS, .outputs = OSC_OP_PORTS({.name = "output"}), .variant = (levels), \
        .compute = compute, .shape = shape                                                  \
    }

const osc_op osc_ops_deformable[] = {OP(1), OP(2), OP(3), OP(4),         OP(5),
                                     OP(6), OP(7), OP(8), {.name = NULL}};
