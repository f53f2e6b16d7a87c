/* A file with one text a line, in any compression and encoding that io/source.h reads. */
#ifndef OSC_MODEL_INPUTS_TEXT_FILE_H
#define OSC_MODEL_INPUTS_TEXT_FILE_H

#include "base/task.h"

/* Writes the file `target`: an empty text, and then each line of `path`. Every text ends with a
 * NUL, and a blank line becomes an empty text. `*holds_pairs` tells whether every other line has
 * exactly one tab. `task` is optional. */
osc_status osc_text_file_split(const char *path, const char *target, const osc_task *task,
                               bool *holds_pairs, osc_error *err);

#endif
