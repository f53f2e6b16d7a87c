/* Finds the four corners of several points at once, and then sums along the depth, in the layout
 * that the values come in. */
#include "ops/kernels/deformable.h"
#include "ops/kernels/simd.h"

enum { BLOCK = 32, CORNERS = 4 };              /* points that are located together */
enum { VECTORS = LANES > 4 ? 32 / LANES : 8 }; /* of sums, held in registers */
enum { STRIP = VECTORS * LANES };

/* Of a block of one query's points: x and y in turn. */
typedef struct {
    float scale[2 * BLOCK], shift[2 * BLOCK];
} placement;

typedef struct {
    int32_t pixel[CORNERS][BLOCK]; /* negative outside the level */
    float weight[CORNERS][BLOCK];
} corners;

INLINE size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

INLINE vf load_up_to(bool half, const void *data, size_t at, size_t count)
{
    return count >= LANES ? v_load(half, data, at) : v_load_part(half, data, at, count);
}

INLINE void spread(bool half, const osc_deformable_job *job, const osc_deformable_operand *operand,
                   size_t query, size_t first, float *out)
{
    size_t at =
        query / job->queries * operand->batch_step + query % job->queries * operand->query_step;
    for (size_t i = 0; i < 2 * least(job->points - first, BLOCK); i++)
        out[i] = load_one(half, operand->data, at + operand->places[2 * first + i]);
}

typedef struct {
    vi index[2], inside[2];
    vf share[2];
} neighbours;

/* Along one axis. Whatever `grid` holds, an index is from 0 up to `size`, or 0 where not inside. */
INLINE neighbours straddle(vf grid, vf size)
{
    vf at = ((grid + 1) * size - 1) * 0.5F, below = v_floor(at);
    vf beyond = v_select(v_abs(at) < INFINITY, at - below, grid * 0);
    neighbours n = {.share = {1 - beyond, beyond}};
    for (int i = 0; i < 2; i++) {
        vf place = below + (float)i;
        n.inside[i] = (place >= 0) & (place < size);
        n.index[i] = v_to_int((vf)(n.inside[i] & (vi)place));
    }
    return n;
}

/* `row` counts heads over all queries. */
INLINE void locate(bool half, const osc_deformable_job *job, const placement *p, size_t row,
                   size_t first, corners *out)
{
    size_t count = least(job->points - first, BLOCK), at = row * job->points + first;
    for (size_t k = 0; k < count; k += LANES) {
        size_t left = count - k;
        vf pairs[2] = {load_up_to(half, job->offsets, 2 * (at + k), 2 * left)};
        if (2 * left > LANES)
            pairs[1] = load_up_to(half, job->offsets, 2 * (at + k) + LANES, 2 * left - LANES);
        for (size_t i = 0; i < 2; i++)
            pairs[i] = pairs[i] * v_load(false, p->scale, 2 * k + i * LANES) +
                       v_load(false, p->shift, 2 * k + i * LANES);
        vf width = load_up_to(false, job->widths, first + k, left);
        neighbours x = straddle(v_unzip(pairs[0], pairs[1], false), width);
        neighbours y = straddle(v_unzip(pairs[0], pairs[1], true),
                                load_up_to(false, job->heights, first + k, left));
        vi start = (vi)load_up_to(false, job->firsts, first + k, left);
        vf weight = load_up_to(half, job->weights, at + k, left);
#pragma GCC unroll 4
        for (int c = 0; c < CORNERS; c++) {
            vi pixel = (start + y.index[c / 2] * v_to_int(width) + x.index[c % 2]) |
                       ~(y.inside[c / 2] & x.inside[c % 2]);
            memcpy(&out->pixel[c][k], &pixel, sizeof pixel);
            v_store(false, out->weight[c], k, weight * y.share[c / 2] * x.share[c % 2]);
        }
    }
}

/* A weight of zero would not do for the outside, as some other pixel may hold an infinity. The
 * choice takes no branch, since at the edges of a level none could be predicted: the empty
 * statement keeps the compiler from making one. */
INLINE const void *pixel_at(const char *image, size_t pixel_bytes, int32_t pixel)
{
    _Alignas(64) static const float outside[STRIP];
    uintptr_t inside = (uintptr_t)image + (size_t)pixel * pixel_bytes;
    __asm__("" : "+r"(inside));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (const void *)(pixel < 0 ? (uintptr_t)outside : inside);
}

/* Adds to `vectors` sums, each of `lanes` elements. */
INLINE void gather(bool half, size_t vectors, size_t lanes, const char *image, size_t pixel_bytes,
                   const corners *from, size_t count, vf *sums)
{
    for (size_t k = 0; k < count; k++) {
        vf sample[VECTORS];
#pragma GCC unroll 4
        for (int c = 0; c < CORNERS; c++) {
            const void *pixel = pixel_at(image, pixel_bytes, from->pixel[c][k]);
#pragma GCC unroll 8
            for (size_t v = 0; v < vectors; v++) {
                vf term = load_up_to(half, pixel, v * LANES, lanes) * from->weight[c][k];
                sample[v] = c ? sample[v] + term : term;
            }
        }
#pragma GCC unroll 8
        for (size_t v = 0; v < vectors; v++)
            sums[v] += sample[v];
    }
}

INLINE void run_head(bool half, const osc_deformable_job *job, size_t query, size_t head,
                     const char *image, placement *p)
{
    size_t depth = job->depth, row = query * job->heads + head;
    size_t bytes = element_bytes(half), pixel_bytes = job->heads * depth * bytes;
    bool is_one_block = job->points <= BLOCK;
    corners c;
    for (size_t d = 0, step; d < depth; d += step) {
        step = depth - d >= STRIP ? STRIP : least(depth - d, LANES);
        vf sums[VECTORS] = {0};
        for (size_t first = 0; first < job->points; first += BLOCK) {
            if (!is_one_block || (!head && !d)) {
                spread(half, job, &job->scale, query, first, p->scale);
                spread(half, job, &job->shift, query, first, p->shift);
            }
            if (!is_one_block || !d)
                locate(half, job, p, row, first, &c);
            const char *strip = image + (head * depth + d) * bytes;
            size_t count = least(job->points - first, BLOCK);
            if (step == STRIP)
                gather(half, VECTORS, LANES, strip, pixel_bytes, &c, count, sums);
            else
                gather(half, 1, step, strip, pixel_bytes, &c, count, sums);
        }
        if (step < STRIP)
            v_store_part(half, job->out, row * depth + d, step, sums[0]);
#pragma GCC unroll 8
        for (size_t v = 0; v < VECTORS; v++)
            if (step == STRIP)
                v_store(half, job->out, row * depth + d + v * LANES, sums[v]);
    }
}

INLINE void run(bool half, const osc_deformable_job *job, size_t begin, size_t end)
{
    size_t image_bytes = job->pixels * job->heads * job->depth * element_bytes(half);
    placement p = {{0}, {0}};
    for (size_t query = begin; query < end; query++) {
        const char *image = (const char *)job->value + query / job->queries * image_bytes;
        for (size_t head = 0; head < job->heads; head++)
            run_head(half, job, query, head, image, &p);
    }
}

void OSC_KERNEL(osc_deformable)(const osc_deformable_job *job, size_t begin, size_t end)
{
    osc_deformable_job own = *job; /* which no store can alias */
    if (own.half)
        run(true, &own, begin, end);
    else
        run(false, &own, begin, end);
}
