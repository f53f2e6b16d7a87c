/* Gives the sessions of a spool short names that tell their models apart. */
#ifndef OSC_TRACE_IMPORT_LABELS_H
#define OSC_TRACE_IMPORT_LABELS_H

#include "trace/spool.h"

/* A label for each of these entries, of which several may be of one session. Sessions get the same
 * label only if their times should be added up. NULL when memory runs out. */
const char **osc_label_sessions(osc_arena *arena, const osc_spool_entry *entries, size_t count);

#endif
