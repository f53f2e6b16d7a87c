/* The many real requests that --data names. Only the one that is asked for is in memory. */
#ifndef OSC_EXPERIMENT_DATA_SET_H
#define OSC_EXPERIMENT_DATA_SET_H

#include "model/inputs/inputs.h"
#include "runtime/workspace.h"

typedef struct osc_data_set osc_data_set;

/* `path` is a folder of .npz files or of test_data_set folders, or a text file with one text a
 * line. `model_path`, a file or a folder, leads to the tokenizer.json for those. A set is never
 * empty. The caller closes `*out`, which is NULL on failure. */
osc_status osc_data_set_open(osc_workspace *workspace, const char *path, const char *model_path,
                             osc_data_set **out, osc_error *err);
void osc_data_set_close(osc_data_set *set);

size_t osc_data_set_count(const osc_data_set *set);

/* Where a request is, such as "texts.txt:12" or "requests/000017.npz". */
const char *osc_data_set_label(osc_arena *arena, const osc_data_set *set, size_t index);

/* Equal requests have equal fingerprints. */
osc_status osc_data_set_fingerprint(osc_data_set *set, size_t index, uint64_t *out, osc_error *err);

/* All inputs of the model for one request, in `arena`. `model` has its ports, and its `given`
 * inputs fill what a request lacks. A request that does not fit is an error that has its label. */
osc_status osc_data_set_feeds(osc_data_set *set, size_t index, const osc_input_request *model,
                              osc_arena *arena, osc_feeds *out, osc_error *err);

/* The same, with the sizes of the free dimensions and the notes. */
osc_status osc_data_set_plan(osc_data_set *set, size_t index, const osc_input_request *model,
                             osc_arena *arena, osc_input_plan *out, osc_error *err);

/* For a language model: the ids of a text, or the real tokens in the first row of the request's
 * input of this name. */
osc_status osc_data_set_tokens(osc_data_set *set, size_t index, const char *input_name,
                               osc_arena *arena, osc_ints *out, osc_error *err);

/* A number that grows with a request's work, and is cheap to get: its tokens, or its elements. */
osc_status osc_data_set_size(osc_data_set *set, size_t index, double *out, osc_error *err);

/* The size to which longer requests are cut for this model, or INFINITY. */
double osc_data_set_size_limit(const osc_data_set *set, const osc_input_request *model);

/* Notes that the lines are read as pairs, and how many texts are longer than the model takes. */
void osc_data_set_add_notes(osc_arena *arena, const osc_data_set *set,
                            const osc_input_request *model, osc_texts *notes);

#endif
