/* Lets the workers of one command share TensorRT's engines, each of which can take minutes to
 * build.
 */
#ifndef OSC_RUNTIME_ENGINE_CACHE_H
#define OSC_RUNTIME_ENGINE_CACHE_H

#include "runtime/protocol/protocol.h"
#include "runtime/workspace.h"

/* One worker's use of the cache. All zeros is a worker that does not use it. */
typedef struct {
    const char *link;   /* the path that ORT is given */
    const char *folder; /* of this model with these settings */
    bool was_warm;      /* an earlier worker may have shortened this one's load and first run */
} osc_engine_cache;

/* Adds the caches to the options of a setup for TensorRT, unless the user has spoken of caches. */
osc_status osc_engine_cache_join(osc_engine_cache *cache, osc_workspace *workspace,
                                 const char *runtime_path, const char *version, osc_setup *setup,
                                 osc_error *err);

/* Call this before the worker runs on other inputs. */
osc_status osc_engine_cache_follow(const osc_engine_cache *cache, const osc_feeds *feeds,
                                   osc_error *err);

#endif
