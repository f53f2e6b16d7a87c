/* Keeps drafts beside the output with the data that they need, and puts one of them in its place.
 */
#ifndef OSC_WORKFLOWS_OPTIMIZE_FILES_H
#define OSC_WORKFLOWS_OPTIMIZE_FILES_H

#include "workflows/optimize/optimize.h"

/* A model on disk: a draft, or the input. */
typedef struct {
    const char *path;
    const char *own_data_path; /* NULL if it has no external data, or uses the input's */
} osc_model_file;

typedef struct {
    osc_workspace *workspace;
    const char *input_path, *output_path;
    const char *own_data_name; /* for weights that have to be written anew */
    osc_texts data_names;      /* the input's external files, relative to it */
    bool shares_data;          /* the output lies in the input's folder */
    bool owns_old_data;        /* the file that the output replaces uses that name */
    const char *folder;        /* hidden, beside the output; NULL until it is needed */
    bool has_copied_data;      /* into that folder */
    osc_texts drafts_in_place; /* that have to lie beside the input's data */
    unsigned drafts;
} osc_output_files;

/* The external files of a model, relative to it. */
osc_texts osc_data_names_of(osc_arena *arena, const osc_model *model);

/* Fails if the output could not be written, or would destroy something. Writes nothing yet.
 * `own_data_name` may be NULL, for the output's name with ".data" added. */
osc_status osc_output_files_open(osc_output_files *files, osc_workspace *workspace,
                                 const osc_model *input, const char *output_path,
                                 const char *own_data_name, osc_error *err);

/* The size of a draft, or of the input, with its external data. */
int64_t osc_output_files_bytes(const osc_output_files *files, osc_model_file file);

/* The size of what publishing the input itself would have to copy. */
int64_t osc_output_files_copy_bytes(const osc_output_files *files);

/* Saves a changed model as a draft. One that `may_be_published` fails at once if it could not be.
 * It gets a data file of its own if it needs one, or if it `wants_own_data`. */
osc_status osc_output_files_save(osc_output_files *files, osc_model *model, bool may_be_published,
                                 bool wants_own_data, osc_model_file *out, osc_error *err);

/* The paths of a new draft and its data file, for the caller to write. */
osc_status osc_output_files_place_with_own_data(osc_output_files *files, bool may_be_published,
                                                osc_model_file *out, osc_error *err);

/* Removes a draft. Accepts the input, and all zeros. */
void osc_output_files_discard(const osc_output_files *files, osc_model_file *file);

/* Makes `file` the output, after its data. After a failure every file is as it was. */
osc_status osc_output_files_publish(osc_output_files *files, osc_model_file file,
                                    osc_published_data *data, osc_error *err);

/* Removes all drafts. Accepts all zeros. */
void osc_output_files_close(osc_output_files *files);

#endif
