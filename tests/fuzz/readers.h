/* What the files of the fuzz target share. */
#ifndef FUZZ_READERS_H
#define FUZZ_READERS_H

#include "model/inputs/feed.h"

typedef struct {
    osc_str bytes;
    const char *path; /* of a file that holds them */
} fuzz_input;

typedef void fuzz_reader(const fuzz_input *in, osc_arena *arena, osc_error *err);

fuzz_reader read_trace, read_model_folder, read_requests, read_spool, read_names;

/* Reads every element that came from a file, as a worker would. */
void fill_feeds(osc_arena *arena, const osc_feeds *feeds);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
