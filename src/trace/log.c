/* Questions about a log. */
#include "trace/log.h"

size_t osc_logged_partitions(const osc_log *log)
{
    size_t count = 0;
    for (size_t i = 0; i < log->placements.len; i++)
        count += osc_starts(log->placements.at[i].node, log->placements.at[i].detail);
    return count;
}
