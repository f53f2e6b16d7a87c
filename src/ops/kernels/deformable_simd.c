/* Finds the four corners of several points at once, and then sums along the depth, in the layout
 * that the values come in. */
#include "ops/kernels/deformable.h"
#include "ops/kernels/simd.h"

osc_deformable_kernel OSC_KERNEL(deformable);

enum { BLOCK = 32, CORNERS = 4 };              /* points that are located together */
enum { VECTORS = LANES > 4 ? 32 / LANES : 8 }; /* of sums, held in registers */
enum { STRIP = VECTORS * LANES, LINE_BYTES = 64 };

/* What all heads of a query share. */
typedef struct {
    float scale[2 * BLOCK], shift[2 * BLOCK]; /* of a block of points: x and y in turn */
    uintptr_t image;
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

/* Along one axis. Whatever `grid` holds, an index is below `size`, and 0 where not inside. */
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

/* A block of one head's points, and a strip of its depth. */
typedef struct {
    size_t query, head, column, first;
    size_t width;    /* STRIP, or at most LANES */
    uintptr_t image; /* the strip's address in the first pixel */
    corners *corners;
} piece;

/* A weight of zero would not do for the outside, as some other pixel may hold an infinity. The
 * empty statement keeps the compiler from branching, which at a level's edges is unpredictable. */
INLINE const void *pixel_at(uintptr_t image, size_t pixel_bytes, int32_t pixel)
{
    _Alignas(LINE_BYTES) static const float outside[STRIP];
    uintptr_t inside = image + (size_t)pixel * pixel_bytes;
    __asm__("" : "+r"(inside));
    return (const void *)(pixel < 0 ? (uintptr_t)outside : inside); /* NOLINT(*-int-to-ptr) */
}

/* Adds to `vectors` sums, each of `lanes` elements. Asking for the next piece's pixels meanwhile
 * saves a quarter of the time, in an encoder and in a decoder alike. */
INLINE void gather(bool half, const osc_deformable_job *job, size_t vectors, size_t lanes,
                   const piece *now, const piece *next, vf *sums)
{
    size_t bytes = element_bytes(half),
           pixel_bytes = (job->packed ? 1 : job->heads) * job->depth * bytes;
    size_t count = least(job->points - now->first, BLOCK);
    for (size_t k = 0; k < count; k++) {
        vf sample[VECTORS];
#pragma GCC unroll 4
        for (int c = 0; c < CORNERS; c++) {
            uintptr_t soon = next->image + (size_t)next->corners->pixel[c][k] * pixel_bytes;
            for (size_t at = 0; at < vectors * LANES * bytes; at += LINE_BYTES)
                __builtin_prefetch((const void *)(soon + at), 0, 2); /* NOLINT(*-int-to-ptr) */
            const void *pixel = pixel_at(now->image, pixel_bytes, now->corners->pixel[c][k]);
#pragma GCC unroll 8
            for (size_t v = 0; v < vectors; v++) {
                vf term = load_up_to(half, pixel, v * LANES, lanes) * now->corners->weight[c][k];
                sample[v] = c ? sample[v] + term : term;
            }
        }
#pragma GCC unroll 8
        for (size_t v = 0; v < vectors; v++)
            sums[v] += sample[v];
    }
}

INLINE piece after(const osc_deformable_job *job, piece at)
{
    if ((at.first += BLOCK) < job->points)
        return at;
    at.first = 0;
    if ((at.column += at.width) < job->depth)
        return at;
    at.column = 0;
    at.head = !job->packed && at.head + 1 < job->heads ? at.head + 1 : job->head;
    at.query += at.head == job->head;
    return at;
}

/* One head's part of each query lies too far from the next for the processor to foresee. */
INLINE void ask_for_later_query(bool half, const osc_deformable_job *job, const piece *at)
{
    enum { QUERIES_AHEAD = 4 };
    size_t row = (at->query + QUERIES_AHEAD) * job->heads + at->head, bytes = element_bytes(half);
    size_t point = row * job->points + at->first;
    prefetch_at(job->weights, point * bytes);
    UNROLLED (line, 2) {
        prefetch_at(job->offsets, 2 * point * bytes + line * LINE_BYTES);
        prefetch_at(job->out, row * job->depth * bytes + line * LINE_BYTES);
    }
}

/* Completes a piece, which keeps what it can of the one before it. */
INLINE void prepare(bool half, const osc_deformable_job *job, placement *p, corners both[2],
                    piece *at)
{
    bool is_one_block = job->points <= BLOCK;
    size_t left = job->depth - at->column, bytes = element_bytes(half);
    if (!job->packed && !at->head && !at->column)
        p->image = (uintptr_t)job->value +
                   at->query / job->queries * job->pixels * job->heads * job->depth * bytes;
    at->image = p->image + ((at->head - job->head) * job->depth + at->column) * bytes;
    at->width = left >= STRIP ? STRIP : least(left, LANES);
    if (is_one_block && at->column)
        return;
    /* What is the same for all queries of a picture is kept. */
    bool is_new_query = at->head == job->head, is_kept = job->packed && at->corners;
    if (!is_one_block || (is_new_query && (!is_kept || job->scale.query_step)))
        spread(half, job, &job->scale, at->query, at->first, p->scale);
    if (!is_one_block || (is_new_query && (!is_kept || job->shift.query_step)))
        spread(half, job, &job->shift, at->query, at->first, p->shift);
    if (job->packed)
        ask_for_later_query(half, job, at);
    at->corners = &both[at->corners == both];
    locate(half, job, p, at->query * job->heads + at->head, at->first, at->corners);
}

INLINE void run(bool half, const osc_deformable_job *job, size_t begin, size_t end)
{
    placement p = {.image = (uintptr_t)job->packed};
    corners both[2] = {0};
    vf sums[VECTORS] = {0};
    piece now = {.query = begin, .head = job->head};
    prepare(half, job, &p, both, &now);
    for (piece next; now.query < end; now = next) {
        next = after(job, now);
        if (next.query < end)
            prepare(half, job, &p, both, &next);
        if (now.width == STRIP)
            gather(half, job, VECTORS, LANES, &now, &next, sums);
        else
            gather(half, job, 1, now.width, &now, &next, sums);
        if (next.first)
            continue;
        size_t to = (now.query * job->heads + now.head) * job->depth + now.column;
        if (now.width < STRIP)
            v_store_part(half, job->out, to, now.width, sums[0]);
#pragma GCC unroll 8
        for (size_t v = 0; v < VECTORS; v++) {
            if (now.width == STRIP)
                v_store(half, job->out, to + v * LANES, sums[v]);
            sums[v] = v_splat(0);
        }
    }
}

void OSC_KERNEL(deformable)(const osc_deformable_job *job, size_t begin, size_t end)
{
    osc_deformable_job own = *job; /* which no store can alias */
    if (begin >= end || !own.heads || !own.depth)
        return;
    if (own.half)
        run(true, &own, begin, end);
    else
        run(false, &own, begin, end);
}
