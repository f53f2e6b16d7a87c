/* Remembers what the application sets on its options. */
#include "capture/native.h"

#include "capture/state.h"
#include "os/places.h"

#include <stdlib.h>
#include <string.h>

typedef struct setting {
    struct setting *next;
    const void *options;
    int flags;
    char *prefix;
} setting;

static setting *settings;

static setting **find(const void *options)
{
    setting **link = &settings;
    while (*link && (*link)->options != options)
        link = &(*link)->next;
    return link;
}

/* Options on which nothing is left are dropped. */
static void change(const void *options, int set, int clear, const char *prefix)
{
    osc_capture_lock();
    setting **link = find(options);
    setting *s = *link ? *link : set ? (*link = calloc(1, sizeof *s)) : NULL;
    if (s) {
        free(s->prefix);
        s->options = options;
        s->flags = (s->flags | set) & ~clear;
        s->prefix = prefix ? osc_text_duplicate(prefix) : NULL;
    }
    if (s && !s->flags) {
        *link = s->next;
        free(s->prefix);
        free(s);
    }
    osc_capture_unlock();
}

int osc_native_flags(const OrtSessionOptions *options)
{
    osc_capture_lock();
    const setting *s = *find(options);
    int flags = s ? s->flags : 0;
    osc_capture_unlock();
    return flags;
}

char *osc_native_prefix(const OrtRunOptions *options)
{
    if (!options)
        return NULL;
    osc_capture_lock();
    const setting *s = *find(options);
    char *prefix = s && s->prefix ? osc_text_duplicate(s->prefix) : NULL;
    osc_capture_unlock();
    return prefix;
}

OrtStatus *osc_wrapped_EnableProfiling(OrtSessionOptions *options, osc_ort_path prefix)
{
    change(options, OSC_HOOK_PROFILED, 0, NULL);
    return osc_real.EnableProfiling(options, prefix);
}

OrtStatus *osc_wrapped_DisableProfiling(OrtSessionOptions *options)
{
    change(options, 0, OSC_HOOK_PROFILED, NULL);
    return osc_real.DisableProfiling(options);
}

OrtStatus *osc_wrapped_AddExternalInitializers(OrtSessionOptions *options, osc_ort_names names,
                                               const OrtValue *const *values, size_t count)
{
    change(options, OSC_HOOK_NO_PROFILING_SESSION, 0, NULL);
    return osc_real.AddExternalInitializers(options, names, values, count);
}

OrtStatus *osc_wrapped_AddExternalInitializersFromFilesInMemory(OrtSessionOptions *options,
                                                                const osc_ort_path *names,
                                                                char *const *buffers,
                                                                const size_t *sizes, size_t count)
{
    change(options, OSC_HOOK_NO_PROFILING_SESSION, 0, NULL);
    return osc_real.AddExternalInitializersFromFilesInMemory(options, names, buffers, sizes, count);
}

OrtStatus *osc_wrapped_CloneSessionOptions(const OrtSessionOptions *options,
                                           OrtSessionOptions **out)
{
    OrtStatus *status = osc_real.CloneSessionOptions(options, out);
    if (!status)
        change(*out, osc_native_flags(options), 0, NULL);
    return status;
}

void osc_wrapped_ReleaseSessionOptions(OrtSessionOptions *options)
{
    change(options, 0, ~0, NULL);
    osc_real.ReleaseSessionOptions(options);
}

OrtStatus *osc_wrapped_RunOptionsEnableProfiling(OrtRunOptions *options, osc_ort_path prefix)
{
    osc_arena arena = {0};
    change(options, OSC_HOOK_PROFILED, 0, prefix ? osc_path_from_system(&arena, prefix) : NULL);
    osc_arena_free(&arena);
    return osc_real.RunOptionsEnableProfiling(options, prefix);
}

OrtStatus *osc_wrapped_RunOptionsDisableProfiling(OrtRunOptions *options)
{
    change(options, 0, ~0, NULL);
    return osc_real.RunOptionsDisableProfiling(options);
}

void osc_wrapped_ReleaseRunOptions(OrtRunOptions *options)
{
    change(options, 0, ~0, NULL);
    osc_real.ReleaseRunOptions(options);
}
