/* What the files of the native hook share. */
#ifndef OSC_CAPTURE_NATIVE_H
#define OSC_CAPTURE_NATIVE_H

#include "capture/table.h"
#include "ort/library.h"

/* The wrapped runtime's own calls. Written once, before its table is handed out. */
extern osc_ort osc_real;

/* Releases a status, and says whether it meant success. */
bool osc_real_succeeds(OrtStatus *status);

/* Each has the type of the call that it stands for. */
#define OSC_WRAPPED_CALLS(X)                               \
    X(CreateSession)                                       \
    X(CreateSessionFromArray)                              \
    X(CreateSessionWithPrepackedWeightsContainer)          \
    X(CreateSessionFromArrayWithPrepackedWeightsContainer) \
    X(SessionEndProfiling)                                 \
    X(ReleaseSession)                                      \
    X(Run)                                                 \
    X(RunWithBinding)                                      \
    X(RunAsync)                                            \
    X(EnableProfiling)                                     \
    X(DisableProfiling)                                    \
    X(AddExternalInitializers)                             \
    X(AddExternalInitializersFromFilesInMemory)            \
    X(CloneSessionOptions)                                 \
    X(ReleaseSessionOptions)                               \
    X(RunOptionsEnableProfiling)                           \
    X(RunOptionsDisableProfiling)                          \
    X(ReleaseRunOptions)

#define OSC_DECLARE_WRAPPED(name) __typeof__(*osc_real.name) osc_wrapped_##name;
OSC_WRAPPED_CALLS(OSC_DECLARE_WRAPPED)
#undef OSC_DECLARE_WRAPPED

/* The state of a session, which starts now if it was created in a way that is not wrapped. */
osc_watched_session *osc_native_session(OrtSession *session);

/* Saves the inputs of a run, if `record` wants them. Those of a binding cannot be read, and are
 * given as none. */
void osc_native_save_request(osc_watched_run *run, osc_ort_names names,
                             const OrtValue *const *values, size_t count);

/* What the application has set on options, which ORT does not let us read: OSC_HOOK_ flags of
 * session options, and the profile prefix of run options as a copy to free, or NULL. */
int osc_native_flags(const OrtSessionOptions *options);
char *osc_native_prefix(const OrtRunOptions *options);

#endif
