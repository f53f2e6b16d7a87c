/* The hook for native code: a copy of ORT's table of calls, with some of them wrapped. */
#ifndef OSC_CAPTURE_TABLE_H
#define OSC_CAPTURE_TABLE_H

#include "capture/hook.h"

/* The wrapped form of an OrtApiBase. Fails for any but the first that it is given. */
osc_status osc_table_wrap_base(const void *base, const void **out, osc_error *err);

/* The same, giving its OrtApi. */
osc_status osc_table_wrap(const void *base, const void **out, osc_error *err);

/* The state of a session that was created through the wrapped table, or NULL. */
osc_watched_session *osc_table_session(const void *session);

/* Python's binding has no way to profile a run. The C library of the same build does, and works on
 * the same struct. The first gives that library's release, or NULL; the second reads a field back,
 * so that the caller can check its pointer; a NULL `prefix` turns profiling off. */
ORTSCOPE_API const char *ortscope_hook_load_c_library(const char *library);
ORTSCOPE_API int ortscope_hook_verbosity(const void *run_options);
ORTSCOPE_API void ortscope_hook_profile_run(void *run_options, const char *prefix);

#endif
