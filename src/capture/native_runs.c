/* The three ways to run a native session. */
#include "capture/native.h"

#include "os/places.h"

#include <stdlib.h>

typedef struct {
    osc_watched_run run;
    OrtSession *session;
    const OrtRunOptions *options;
    OrtRunOptions *made; /* because the application passed none */
    osc_ort_callback callback;
    void *context;
} call;

static void begin(call *c, OrtSession *session, const OrtRunOptions *options, bool asynchronous)
{
    char *own_prefix = osc_native_prefix(options);
    ortscope_hook_before_run(&c->run, osc_native_session(session), options, own_prefix,
                             asynchronous);
    free(own_prefix);
    c->session = c->run.profiling_session ? c->run.profiling_session : session;
    c->made = NULL;
    if (c->run.prefix && !options)
        osc_real_succeeds(osc_real.CreateRunOptions(&c->made));
    c->options = options ? options : c->made;
    osc_arena arena = {0};
    if (c->run.prefix && c->options)
        osc_real_succeeds(osc_real.RunOptionsEnableProfiling(
            (OrtRunOptions *)c->options, osc_path_for_system(&arena, c->run.prefix)));
    osc_arena_free(&arena);
}

static OrtStatus *end(call *c, OrtStatus *status)
{
    if (c->made)
        osc_real.ReleaseRunOptions(c->made);
    else if (c->run.prefix && c->options)
        osc_real_succeeds(osc_real.RunOptionsDisableProfiling((OrtRunOptions *)c->options));
    if (status)
        ortscope_hook_run_failed(&c->run);
    ortscope_hook_after_run(&c->run);
    return status;
}

OrtStatus *osc_wrapped_Run(OrtSession *session, const OrtRunOptions *options,
                           osc_ort_names input_names, const OrtValue *const *inputs,
                           size_t input_count, osc_ort_names output_names, size_t output_count,
                           OrtValue **outputs)
{
    call c;
    begin(&c, session, options, false);
    osc_native_save_request(&c.run, input_names, inputs, input_count);
    return end(&c, osc_real.Run(c.session, c.options, input_names, inputs, input_count,
                                output_names, output_count, outputs));
}

/* A binding holds only names and values, so it serves a profiling session too. */
OrtStatus *osc_wrapped_RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                                      const OrtIoBinding *binding)
{
    call c;
    begin(&c, session, options, false);
    osc_native_save_request(&c.run, NULL, NULL, 0);
    return end(&c, osc_real.RunWithBinding(c.session, c.options, binding));
}

static void on_done(void *context, OrtValue **outputs, size_t count, OrtStatus *status)
{
    call *c = context;
    osc_ort_callback callback = c->callback;
    void *theirs = c->context;
    end(c, status);
    free(c);
    callback(theirs, outputs, count, status);
}

OrtStatus *osc_wrapped_RunAsync(OrtSession *session, const OrtRunOptions *options,
                                osc_ort_names input_names, const OrtValue *const *inputs,
                                size_t input_count, osc_ort_names output_names, size_t output_count,
                                OrtValue **outputs, osc_ort_callback callback, void *context)
{
    call *c = malloc(sizeof *c);
    if (!c)
        return osc_real.RunAsync(session, options, input_names, inputs, input_count, output_names,
                                 output_count, outputs, callback, context);
    c->callback = callback;
    c->context = context;
    begin(c, session, options, true);
    osc_native_save_request(&c->run, input_names, inputs, input_count);
    OrtStatus *status = osc_real.RunAsync(c->session, c->options, input_names, inputs, input_count,
                                          output_names, output_count, outputs, on_done, c);
    if (status) {
        end(c, status);
        free(c);
    }
    return status;
}
