/* Merges what an application left in a spool into one capture file. docs/json.md has the format. */
#ifndef OSC_TRACE_IMPORT_SPOOL_H
#define OSC_TRACE_IMPORT_SPOOL_H

#include "base/task.h"
#include "base/text.h"

/* Every member is optional. */
typedef struct {
    const osc_ints *numbers; /* the runs to take, ascending; NULL for all */
    osc_texts notes;
    uint64_t admitted; /* runs that started in the window, finished or not */
    const osc_task *task;
} osc_merge_options;

bool osc_is_spool(const char *folder);

osc_status osc_spool_merge(const char *folder, const osc_merge_options *options, const char *path,
                           osc_error *err);

#endif
