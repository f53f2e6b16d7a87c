/* Builds the output's folder in a hidden place, and then puts the whole of it in its place. */
#ifndef OSC_WORKFLOWS_OPTIMIZE_OUTPUT_FOLDER_H
#define OSC_WORKFLOWS_OPTIMIZE_OUTPUT_FOLDER_H

#include "workflows/optimize/files.h"

typedef struct {
    osc_workspace *workspace;
    osc_optimize_result *result;
    const osc_model_folder *input;
    const char *destination;
    const char *hidden, *staging;  /* the second lies in the first, and becomes the output */
    osc_texts own_data[OSC_PARTS]; /* the data files that only this part uses, relative to it */
} osc_output_folder;

/* Fails if the result's `output_path` is taken or lies in the input. Otherwise copies every file
 * but the parts in use and their own data. Close it whether or not this succeeds. */
osc_status osc_output_folder_open(osc_output_folder *folder, osc_workspace *workspace,
                                  const osc_model_folder *input, osc_optimize_result *result,
                                  osc_error *err);

/* Opens the files of a part, whose output lies in the staging folder. */
osc_status osc_output_folder_open_part(osc_output_folder *folder, osc_model_part part,
                                       const osc_model *model, osc_output_files *files,
                                       osc_error *err);

/* Lists in the result what became of a part that has been published, and of its data. */
void osc_output_folder_list_part(osc_output_folder *folder, osc_model_part part,
                                 const osc_texts *rewrites, osc_published_data data);

/* Call it once the parts' files are published and closed. */
osc_status osc_output_folder_publish(osc_output_folder *folder, osc_error *err);

/* Removes what was not published. Accepts all zeros. */
void osc_output_folder_close(osc_output_folder *folder);

#endif
