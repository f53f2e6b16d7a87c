/* A model that stays loaded in a worker, and gives its outputs for one request after another. */
#ifndef OSC_EXPERIMENT_QUALITY_SESSION_H
#define OSC_EXPERIMENT_QUALITY_SESSION_H

#include "experiment/request.h"
#include "model/inputs/folder.h"
#include "runtime/client.h"

typedef struct {
    osc_workspace *workspace;
    osc_arena arena;
    const char *path; /* for messages */
    osc_setup setup;
    osc_model_folder folder; /* all zeros for a file */
    osc_model *models[OSC_PARTS];
    osc_input_request decoder, encoder; /* the first is also that of a model with no parts */
    osc_client client;
    bool is_lost; /* its worker has crashed or was stopped, and the next request starts another */
    const char *outputs_path;
} osc_quality_session;

/* Loads the file or folder that `run` names, on `runtime` or if that is NULL on the one that `run`
 * chooses. Close it whether or not this succeeds; it must not be moved. */
osc_status osc_quality_session_open(osc_quality_session *session, osc_workspace *workspace,
                                    const osc_run_request *run, const osc_runtime *runtime,
                                    osc_error *err);
void osc_quality_session_close(osc_quality_session *session);

/* What a session is to run. */
typedef struct {
    osc_feeds feeds; /* of a model that is simply run, or of an encoder */
    osc_feeds extra; /* for whichever parts declare them */

    /* Of a language model, which reads a prompt and then takes steps. */
    osc_ints prompt; /* batch x tokens; empty for any other model */
    int64_t batch;   /* 0 stands for 1 */
    osc_reading reading;
    osc_suppressed suppressed;
    bool saves_every_output;
} osc_quality_work;

/* Only readies a language model for `work->reading.most_steps` steps. */
osc_status osc_quality_session_start(osc_quality_session *session, const osc_quality_work *work,
                                     osc_arena *arena, osc_error *err);

/* Takes some of those steps. The logits go into the file `path`, unless that is NULL. */
osc_status osc_quality_session_read(osc_quality_session *session, const osc_reading *reading,
                                    const char *path, osc_arena *arena, osc_reply *reply,
                                    osc_error *err);

/* Does all the work, for a model of any kind. */
osc_status osc_quality_session_run(osc_quality_session *session, const osc_quality_work *work,
                                   const char *path, osc_arena *arena, osc_reply *reply,
                                   osc_error *err);

/* Maps what the last of those wrote to the session's own `outputs_path`, which then gets a new
 * value. Closing `out` removes the file. */
osc_status osc_quality_session_take(osc_quality_session *session, const osc_reply *reply,
                                    osc_arena *arena, osc_saved_outputs *out, osc_error *err);

/* Fails, and says why, unless the model can be driven as a bare decoder. If it can, those of the
 * user's inputs that would change with each step are dropped. */
osc_status osc_quality_session_check_decoder(osc_quality_session *session, osc_error *err);

/* Another model's feeds, with this session's names and types. False if they do not suffice. */
bool osc_quality_session_borrow(const osc_quality_session *session, const osc_feeds *theirs,
                                const osc_feeds *extra, osc_arena *arena, osc_feeds *out);

/* The request for the inputs that come from data, which leaves out those in `extra`. */
osc_input_request osc_quality_session_inputs(const osc_quality_session *session,
                                             const osc_feeds *extra, osc_arena *arena);

#endif
