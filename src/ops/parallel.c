/* Shares work among ORT's threads. ORT does not say which thread runs a task, so a task borrows its
 * scratch memory from a pool. That comes to hold one block for each thread that works at once. */
#include "ops/entry.h"
#include "os/cpu.h"
#include "os/lock.h"

#include <stdatomic.h>
#include <stdlib.h>

/* The scratch memory follows at the next cache line. */
typedef struct block {
    struct block *next;
    size_t bytes;
} block;

static struct {
    osc_mutex lock;
    block *spare;
    size_t nodes;
} pool;

void osc_op_hold_thread_scratch(void)
{
    osc_mutex_lock(&pool.lock);
    pool.nodes++;
    osc_mutex_unlock(&pool.lock);
}

void osc_op_release_thread_scratch(void)
{
    osc_mutex_lock(&pool.lock);
    pool.nodes--;
    for (block *first; !pool.nodes && (first = pool.spare); free(first))
        pool.spare = first->next;
    osc_mutex_unlock(&pool.lock);
}

static block *borrow(size_t bytes)
{
    osc_mutex_lock(&pool.lock);
    block *borrowed = pool.spare;
    pool.spare = borrowed ? borrowed->next : NULL;
    osc_mutex_unlock(&pool.lock);
    if (borrowed && borrowed->bytes >= bytes)
        return borrowed;
    free(borrowed);
    borrowed = bytes < PTRDIFF_MAX ? malloc(sizeof *borrowed + CACHE_LINE + bytes) : NULL;
    if (borrowed)
        borrowed->bytes = bytes;
    return borrowed;
}

static void give_back(block *borrowed)
{
    osc_mutex_lock(&pool.lock);
    borrowed->next = pool.spare;
    pool.spare = borrowed;
    osc_mutex_unlock(&pool.lock);
}

typedef struct {
    osc_op_work work;
    atomic_bool lacks_memory;
} shared_work;

static void run_range(void *context, size_t index)
{
    shared_work *shared = context;
    const osc_op_work *work = &shared->work;
    size_t begin = index * work->grain, end = begin + OSC_MIN(work->count - begin, work->grain);
    block *borrowed = work->scratch_bytes ? borrow(work->scratch_bytes) : NULL;
    if (work->scratch_bytes && !borrowed) {
        shared->lacks_memory = true;
        return;
    }
    osc_float_mode mode = osc_float_mode_get();
    if (!work->keeps_subnormals)
        osc_float_mode_set(osc_float_mode_flushing(mode));
    work->task(work->job, begin, end, borrowed ? osc_op_next_line(borrowed + 1) : NULL);
    osc_float_mode_set(mode);
    if (borrowed)
        give_back(borrowed);
}

OrtStatus *osc_op_parallel(osc_op_call *call, osc_op_work work)
{
    work.grain = OSC_MAX(work.grain, 1);
    shared_work shared = {.work = work};
    if (work.count > work.grain)
        OSC_OP_TRY(call->node->ort->KernelContext_ParallelFor(
            call->context, run_range, (work.count - 1) / work.grain + 1, 0, &shared));
    else if (work.count)
        run_range(&shared, 0);
    return shared.lacks_memory ? osc_op_fail(call->node, "out of memory") : NULL;
}
