/* Looks values up in a small JSON file, such as config.json or genai_config.json. */
#ifndef OSC_IO_JSON_CONFIG_H
#define OSC_IO_JSON_CONFIG_H

#include "base/text.h"

/* Reads the whole file into `arena`, and checks that it is one JSON object. */
osc_status osc_config_read(osc_arena *arena, const char *path, osc_str *out, osc_error *err);

/* The first of `paths` that is there, as in "model.context_length n_positions". -1 if none is. */
int64_t osc_config_number(osc_str config, const char *paths);

/* The text at one path, or NULL. */
const char *osc_config_text(osc_arena *arena, osc_str config, const char *path);

#endif
