/* Keeps scratch memory from run to run. Windows' heap gives a large block back to the system when
 * it is freed, and a run would then spend up to a sixth of its time on touching new pages. */
#include "ops/entry.h"
#include "os/lock.h"

#include <stdlib.h>

/* Linux's heap keeps blocks up to this size too. AddressSanitizer must see where a block ends. */
#ifdef OSC_SANITIZE_ADDRESS
enum { MOST_KEPT_BYTES_OF_A_CALL = 0 };
#else
enum { MOST_KEPT_BYTES_OF_A_CALL = 32 << 20 };
#endif

/* Each use has a list of its own, or every thread's block would grow to the size of a call's. */
static struct {
    osc_mutex lock;
    osc_op_block *spare[OSC_POOL_USES];
    size_t nodes;
} pool;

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
    for (size_t use = 0; !pool.nodes && use < OSC_POOL_USES; use++)
        for (osc_op_block *first; (first = pool.spare[use]); free(first))
            pool.spare[use] = first->next;
    osc_mutex_unlock(&pool.lock);
}

osc_op_block *osc_pool_borrow(osc_pool_use use, size_t bytes)
{
    osc_mutex_lock(&pool.lock);
    osc_op_block *block = pool.spare[use];
    pool.spare[use] = block ? block->next : NULL;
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
    bool is_small = use == OSC_POOL_FOR_THREAD || block->bytes <= MOST_KEPT_BYTES_OF_A_CALL;
    osc_mutex_lock(&pool.lock);
    bool is_kept = pool.nodes && is_small;
    if (is_kept) {
        block->next = pool.spare[use];
        pool.spare[use] = block;
    }
    osc_mutex_unlock(&pool.lock);
    if (!is_kept)
        free(block);
}
