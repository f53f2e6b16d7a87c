/* Shares work among ORT's threads. ORT does not say which thread runs a task, so a task borrows its
 * scratch memory from a pool. That comes to hold one block for each thread that works at once. */
#include "ops/entry.h"
#include "os/cpu.h"

#include <stdatomic.h>

typedef struct {
    osc_op_work work;
    atomic_bool lacks_memory;
} shared_work;

static void run_range(void *context, size_t index)
{
    shared_work *shared = context;
    const osc_op_work *work = &shared->work;
    size_t begin = index * work->grain, end = begin + OSC_MIN(work->count - begin, work->grain);
    osc_op_block *borrowed =
        work->scratch_bytes ? osc_pool_borrow(OSC_POOL_FOR_THREAD, work->scratch_bytes) : NULL;
    if (work->scratch_bytes && !borrowed) {
        shared->lacks_memory = true;
        return;
    }
    osc_float_mode mode = osc_float_mode_get();
    if (!work->keeps_subnormals)
        osc_float_mode_set(osc_float_mode_flushing(mode));
    work->task(work->job, begin, end, borrowed ? osc_op_block_room(borrowed) : NULL);
    osc_float_mode_set(mode);
    if (borrowed)
        osc_pool_give_back(OSC_POOL_FOR_THREAD, borrowed);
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
