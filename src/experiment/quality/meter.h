/* Measures the quality of models against an original, one request at a time. */
#ifndef OSC_EXPERIMENT_QUALITY_METER_H
#define OSC_EXPERIMENT_QUALITY_METER_H

#include "experiment/quality/quality.h"
#include "experiment/request.h"
#include "runtime/client.h"

/* The original's session, and the requests. */
typedef struct osc_meter osc_meter;

/* The session of another model. */
typedef struct osc_subject osc_subject;

/* `original` is a file or a folder, with its data. A language model needs none, and is then judged
 * on text that it samples itself. The caller closes `*out`, which is NULL on failure. */
osc_status osc_meter_open(osc_workspace *workspace, const osc_run_request *original,
                          const osc_quality_limits *limits, osc_meter **out, osc_error *err);
void osc_meter_close(osc_meter *meter);

/* Whether requests are teacher-forced through a decoder. */
bool osc_meter_is_of_language_model(const osc_meter *meter);

size_t osc_meter_request_count(const osc_meter *meter);

/* Equal requests have equal fingerprints. */
osc_status osc_meter_fingerprint(osc_meter *meter, size_t request, uint64_t *out, osc_error *err);

/* `setup` names each ONNX file, or a folder. The caller closes `*out`, which is NULL on failure. */
osc_status osc_subject_open(osc_meter *meter, osc_runtime runtime, const osc_setup *setup,
                            osc_subject **out, osc_error *err);
void osc_subject_close(osc_subject *subject);

typedef struct {
    osc_ids requests;
    osc_feeds extra;       /* inputs that only the subject has, each in any of its parts */
    bool keeps_reference;  /* in files, since these requests will be measured again */
    bool skips_steps;      /* a decoder with no other part reads each text in one prefill */
    bool is_estimate;      /* and no verdict, so it may lack figures if the outputs are empty */
    size_t steps_in_every; /* or it takes steps in only one of so many texts; 0 for each */
    bool continues;        /* a language model's result gets two continuations */
} osc_measuring;

/* The result lives in `arena`. A subject that fails on a request gives a `broken` result. */
osc_status osc_subject_measure(osc_subject *subject, const osc_measuring *measuring,
                               osc_arena *arena, osc_quality *out, osc_error *err);

/* Runs one request as measuring does, and gives every output but the caches: of each part, and of
 * each step, so that a name may come several times. Close `out` if this succeeds. */
osc_status osc_subject_outputs(osc_subject *subject, size_t request, bool skips_steps,
                               osc_arena *arena, osc_saved_outputs *out, osc_error *err);

#endif
