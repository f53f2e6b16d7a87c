/* Spells a session's set-up as code to paste. */
#ifndef OSC_REPORT_VIEWS_SNIPPETS_H
#define OSC_REPORT_VIEWS_SNIPPETS_H

#include "model/inputs/folder.h"
#include "runtime/protocol/protocol.h"
#include "runtime/runtimes.h"

typedef struct {
    const osc_setup *setup;
    const osc_runtime *runtime;
    const char *version; /* of the runtime */
    bool generates;      /* so that no one shape of the inputs can be bound for good */
} osc_measured_session;

/* Each gives lines of code that make the setup's choices. What is at its default is left out.
 * `folder` is that of a language model, or NULL. */
const char *osc_setup_as_python(osc_arena *arena, const osc_measured_session *session,
                                const osc_model_folder *folder);
const char *osc_setup_as_c(osc_arena *arena, const osc_measured_session *session);
const char *osc_setup_as_genai(osc_arena *arena, const osc_setup *setup);

/* C that binds the tensors of a `session` that replays a CUDA graph, and then runs one request. */
const char *osc_replay_as_c(osc_arena *arena, const osc_setup *setup, const osc_feeds *inputs,
                            const osc_ports *outputs);

/* The lines with which Python finds NVIDIA's libraries, if the session needs any. */
void osc_add_python_preload(osc_buf *out, const osc_measured_session *session);

/* The call with which Optimum loads a language model like `folder` from `path`, with the session
 * options `options`. Its last bracket is left for the caller to close. */
const char *osc_optimum_loader(osc_arena *arena, const osc_model_folder *folder, const char *path);

#endif
