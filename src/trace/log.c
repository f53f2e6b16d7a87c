/* Questions about a log. */
#include "trace/log.h"

#include "base/provider.h"

size_t osc_logged_partitions(const osc_log *log)
{
    size_t count = 0;
    for (size_t i = 0; i < log->placements.len; i++) {
        const osc_log_entry *entry = &log->placements.at[i];
        count += osc_names_partition(entry->node, entry->op, entry->detail);
    }
    return count;
}
