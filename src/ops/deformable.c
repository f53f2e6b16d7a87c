/* Multi-scale deformable attention. Each number of levels has a name, as it has a body of its own.
 */
#include "ops/op.h"

#include <inttypes.h>
#include <string.h>

enum { VALUE, LEVELS, OFFSETS, SCALE, SHIFT, WEIGHTS };
enum { HEAD_AXIS = 2, MOST_AXES = 6 };
enum { GRAIN = 1 << 17 }; /* sampled elements */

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

static OrtStatus *check_shapes(osc_op_call *call, osc_deformable_job *job)
{
    const osc_op_tensor *value = &call->inputs[VALUE], *levels = &call->inputs[LEVELS];
    const osc_op_tensor *offsets = &call->inputs[OFFSETS], *weights = &call->inputs[WEIGHTS];
    int count = call->node->op->variant;
    size_t weighted;
    if (value->rank != 4 || value->dims[1] > INT32_MAX)
        return osc_op_fail(call->node,
                           "value is %s, and must be [batch,pixels,heads,depth] with fewer than "
                           "2^31 pixels",
                           osc_op_dims_text(call, value));
    if (levels->rank != 2 || levels->dims[0] != count || levels->dims[1] != 2)
        return osc_op_fail(call->node, "levels is %s, and must be [%d,2]",
                           osc_op_dims_text(call, levels), count);
    if (!has_points(offsets, 1, count, &job->points) || offsets->dims[offsets->rank - 1] != 2 ||
        offsets->dims[0] != value->dims[0] || offsets->dims[HEAD_AXIS] != value->dims[HEAD_AXIS])
        return osc_op_fail(
            call->node, "offsets is %s, and must be [%" PRId64 ",queries,%" PRId64 ",%d,points,2]",
            osc_op_dims_text(call, offsets), value->dims[0], value->dims[HEAD_AXIS], count);
    if (!has_points(weights, 0, count, &weighted) || weighted != job->points ||
        memcmp(weights->dims, offsets->dims, 3 * sizeof *offsets->dims) != 0)
        return osc_op_fail(call->node, "weights is %s, and must have one for each pair in %s",
                           osc_op_dims_text(call, weights), osc_op_dims_text(call, offsets));
    job->pixels = (size_t)value->dims[1];
    job->heads = (size_t)value->dims[HEAD_AXIS];
    job->depth = (size_t)value->dims[3];
    job->queries = (size_t)offsets->dims[1];
    return NULL;
}

static OrtStatus *read_levels(osc_op_call *call, osc_deformable_job *job)
{
    const int64_t *sizes = call->inputs[LEVELS].data;
    size_t count = (size_t)call->node->op->variant, each = job->points / count;
    int64_t total = 0;
    for (size_t i = 0; i < 2 * count; i++) {
        if (sizes[i] < 1 || sizes[i] > OSC_DEFORMABLE_MAX_SIDE)
            return osc_op_fail(call->node, "levels holds %" PRId64 ", and a side must be 1 to %d",
                               sizes[i], OSC_DEFORMABLE_MAX_SIDE);
        total += i % 2 ? sizes[i - 1] * sizes[i] : 0;
    }
    if (total != (int64_t)job->pixels)
        return osc_op_fail(call->node, "the levels have %" PRId64 " pixels, but value has %zu",
                           total, job->pixels);
    void *memory[2];
    OSC_OP_TRY(osc_op_scratch(call, job->points, 2 * sizeof(float), &memory[0]));
    OSC_OP_TRY(osc_op_scratch(call, job->points, sizeof(int32_t), &memory[1]));
    float *heights = memory[0], *widths = heights + job->points;
    int32_t *firsts = memory[1], first = 0;
    for (size_t l = 0; l < count; first += (int32_t)(sizes[2 * l] * sizes[2 * l + 1]), l++) {
        for (size_t k = l * each; k < (l + 1) * each; k++) {
            heights[k] = (float)sizes[2 * l];
            widths[k] = (float)sizes[2 * l + 1];
            firsts[k] = first;
        }
    }
    job->heights = heights;
    job->widths = widths;
    job->firsts = firsts;
    return NULL;
}

static OrtStatus *read_operand(osc_op_call *call, size_t input, size_t points,
                               osc_deformable_operand *out)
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
    void *memory;
    OSC_OP_TRY(osc_op_scratch(call, points, 2 * sizeof(size_t), &memory));
    size_t *places = memory;
    for (size_t i = 0; i < 2 * points; i++) {
        places[i] = 0;
        for (size_t axis = offsets->rank - 1, rest = i; axis > HEAD_AXIS; axis--) {
            places[i] += rest % (size_t)offsets->dims[axis] * steps[axis];
            rest /= (size_t)offsets->dims[axis];
        }
    }
    *out = (osc_deformable_operand){operand->data, steps[0], steps[1], places};
    return NULL;
}

typedef struct {
    osc_deformable_job job;
    osc_deformable_kernel *kernel;
    size_t picture; /* if the heads take turns */
    void *packed;
} work;

static void run_queries(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const work *w = context;
    size_t first = w->picture * w->job.queries;
    w->kernel(&w->job, first + begin, first + end);
}

static size_t head_bytes(const osc_deformable_job *job)
{
    return job->depth * (job->half ? sizeof(uint16_t) : sizeof(float));
}

static void pack_pixels(const void *context, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const work *w = context;
    const osc_deformable_job *job = &w->job;
    size_t bytes = head_bytes(job);
    for (size_t pixel = begin; pixel < end; pixel++)
        memcpy((char *)w->packed + pixel * bytes,
               (const char *)job->value +
                   ((w->picture * job->pixels + pixel) * job->heads + job->head) * bytes,
               bytes);
}

/* Where the values outgrow the second-level cache and each is read many times, the heads take
 * turns, each with its own values side by side. The results are the same. */
static bool is_worth_packing(const osc_deformable_job *job)
{
    enum { CACHE_BYTES = 2 << 20, LEAST_POINTS_PER_PIXEL = 8 };
    return job->heads > 1 && job->pixels * job->heads * head_bytes(job) > CACHE_BYTES &&
           job->queries * job->points >= LEAST_POINTS_PER_PIXEL * job->pixels;
}

static OrtStatus *run_head_by_head(osc_op_call *call, work *w, size_t batch)
{
    osc_deformable_job *job = &w->job;
    osc_op_work packing = {
        .task = pack_pixels, .job = w, .count = job->pixels, .grain = GRAIN / job->depth};
    osc_op_work sampling = {.task = run_queries,
                            .job = w,
                            .count = job->queries,
                            .grain = GRAIN / job->depth / job->points};
    OSC_OP_TRY(osc_op_scratch(call, job->pixels, head_bytes(job), &w->packed));
    job->packed = w->packed;
    for (w->picture = 0; w->picture < batch; w->picture++) {
        for (job->head = 0; job->head < job->heads; job->head++) {
            OSC_OP_TRY(osc_op_parallel(call, packing));
            OSC_OP_TRY(osc_op_parallel(call, sampling));
        }
    }
    return NULL;
}

static OrtStatus *compute(osc_op_call *call)
{
    const osc_op_tensor *in = call->inputs;
    work w = {.job = {.half = call->node->type == OSC_FLOAT16,
                      .value = in[VALUE].data,
                      .offsets = in[OFFSETS].data,
                      .weights = in[WEIGHTS].data},
              .kernel = call->node->kernels->deformable};
    osc_deformable_job *job = &w.job;
    OSC_OP_TRY(check_shapes(call, job));
    int64_t dims[] = {in[VALUE].dims[0], in[OFFSETS].dims[1], 0};
    if (__builtin_mul_overflow(job->heads, job->depth, &dims[2]))
        return osc_op_fail(call->node, "value is %s, which is too large",
                           osc_op_dims_text(call, &in[VALUE]));
    /* An empty tensor may claim any number of points. */
    job->points = in[OFFSETS].count ? job->points : 0;
    OSC_OP_TRY(read_levels(call, job));
    OSC_OP_TRY(read_operand(call, SCALE, job->points, &job->scale));
    OSC_OP_TRY(read_operand(call, SHIFT, job->points, &job->shift));
    OSC_OP_TRY(osc_op_output(call, 0, dims, OSC_COUNT_OF(dims), &job->out));
    if (!dims[2] || !dims[0])
        return NULL;
    if (is_worth_packing(job))
        return run_head_by_head(call, &w, (size_t)dims[0]);
    return osc_op_parallel(
        call, (osc_op_work){.task = run_queries,
                            .job = &w,
                            .count = (size_t)dims[0] * job->queries,
                            .grain = GRAIN / (size_t)dims[2] / (job->points + !job->points)});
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

static const osc_op_port INPUTS[] = {{.name = "value"},   {.name = "levels", .type = OSC_INT64},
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
