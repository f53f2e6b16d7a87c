/* The several spellings of an execution provider's name. */
#ifndef OSC_BASE_PROVIDER_H
#define OSC_BASE_PROVIDER_H

#include "base/text.h"

/* "WebGpuExecutionProvider" without its suffix. */
osc_str osc_provider_stem(const char *name);

/* Whether two names, in any case and with or without the suffix, mean one provider. */
bool osc_same_provider(const char *a, const char *b);

/* The spelling that ORT's append calls take. A name that we do not know is passed on as it is. */
const char *osc_provider_append_name(const char *name);

/* The first release whose append call knows MIGraphX by name. */
#define OSC_MIGRAPHX_NAMED_SINCE "1.23"

/* The spelling that onnxruntime-genai takes. */
const char *osc_provider_genai_name(const char *name);

/* Whether its nodes queue work for a device and return before it is done. */
bool osc_provider_is_asynchronous(const char *name);

/* Whether it computes in the host's own memory. A trace too old to name providers is taken to. */
bool osc_provider_uses_host_memory(const char *name);

/* Whether a node is a part of the graph that its provider compiled into one. */
bool osc_names_partition(const char *name, const char *op, const char *provider);

/* The short name to show. */
const char *osc_provider_label(osc_arena *arena, const char *name);

#endif
