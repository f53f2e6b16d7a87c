/* What the library that `record` puts into a program has on every system. */
#ifndef OSC_CAPTURE_PRELOAD_ATTACH_H
#define OSC_CAPTURE_PRELOAD_ATTACH_H

#include <ortscope.h>

/* Joins the recording that the environment names. It runs when the library is loaded, but another
 * library's constructor may need it before then. */
void osc_attach_once(void);

/* The wrapped form of an OrtApiBase; or `base` itself, with a note that names `program`. */
ORTSCOPE_API const void *ortscope_hook_wrap_base(const void *base, const char *program);

ORTSCOPE_API void ortscope_hook_python_is_installed(void);

#endif
