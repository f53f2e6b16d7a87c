/* The folder of --save-requests: making it, and finding what the program left in it. */
#ifndef OSC_WORKFLOWS_RECORD_SAVED_REQUESTS_H
#define OSC_WORKFLOWS_RECORD_SAVED_REQUESTS_H

#include "base/text.h"

/* The requests of one model. */
typedef struct {
    const char *folder;
    const char *model;       /* NULL if it was loaded from memory */
    const char *usual_limit; /* on the quality of that model */
    size_t requests;
    int64_t bytes;
} osc_saved_requests;

typedef OSC_ARRAY(osc_saved_requests) osc_saved_requests_list;

/* Creates a private folder, or accepts an empty one. `*out` is its absolute path. */
osc_status osc_requests_folder_prepare(osc_arena *arena, const char *path, const char **out,
                                       osc_error *err);

osc_saved_requests_list osc_saved_requests_find(osc_arena *arena, const char *path,
                                                const char *spool);

#endif
