/* Keeps scratch memory from run to run. Windows' heap gives a large block back to the system when
 * it is freed, and a run would then spend up to a sixth of its time on touching new pages. */
#include "ops/entry.h"
#include "os/lock.h"

#include <stdlib.h>

/* For all calls together, since concurrent runs swap their blocks until each is of the largest
 * size. Linux's heap keeps up to this much too. AddressSanitizer must see where a block ends. */
#ifdef OSC_SANITIZE_ADDRESS
enum { MOST_BYTES_FOR_CALLS = 0 };
#else
enum { MOST_BYTES_FOR_CALLS = 64 << 20 };
#endif

/* Each use has a list of its own, or every thread's block would grow to the size of a call's. */
static struct {
    osc_mutex lock;
    osc_op_block *spare[OSC_POOL_USES];
    size_t spare_bytes[OSC_POOL_USES], nodes;
} pool;

/* The caller holds the lock. */
static osc_op_block *take_spare(osc_pool_use use)
{
    osc_op_block *block = pool.spare[use];
    if (block) {
        pool.spare[use] = block->next;
        pool.spare_bytes[use] -= block->bytes;
    }
    return block;
}

void osc_pool_hold(void)
{
    osc_mutex_lock(&pool.lock);
    pool.nodes++;
    osc_mutex_unlock(&pool.lock);
}

void osc_pool_release(void)
{
    osc_mutex_lock(&pool.lock);
    pool.nodes--;
    for (osc_pool_use use = 0; !pool.nodes && use < OSC_POOL_USES; use++)
        for (osc_op_block *block; (block = take_spare(use));)
            free(block);
    osc_mutex_unlock(&pool.lock);
}

osc_op_block *osc_pool_borrow(osc_pool_use use, size_t bytes)
{
    osc_mutex_lock(&pool.lock);
    osc_op_block *block = take_spare(use);
    osc_mutex_unlock(&pool.lock);
    if (block && block->bytes >= bytes)
        return block;
    free(block);
    block = bytes < PTRDIFF_MAX ? malloc(sizeof *block + CACHE_LINE + bytes) : NULL;
    if (block)
        block->bytes = bytes;
    return block;
}

void osc_pool_give_back(osc_pool_use use, osc_op_block *block)
{
    osc_mutex_lock(&pool.lock);
    size_t total = pool.spare_bytes[use] + block->bytes;
    bool is_kept = pool.nodes && (use == OSC_POOL_FOR_THREAD || total <= MOST_BYTES_FOR_CALLS);
    if (is_kept) {
        block->next = pool.spare[use];
        pool.spare[use] = block;
        pool.spare_bytes[use] = total;
    }
    osc_mutex_unlock(&pool.lock);
    if (!is_kept)
        free(block);
}
