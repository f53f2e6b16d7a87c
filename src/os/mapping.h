/* Memory that comes straight from the system: mapped files, and large blocks. */
#ifndef OSC_OS_MAPPING_H
#define OSC_OS_MAPPING_H

#include "base/text.h"

/* Maps a regular file read-only. A file above `max_bytes` is not mapped: `out->at` is then NULL
 * and `out->len` its size. Callers outside this folder use `osc_file_map`. */
osc_status osc_mapping_open(const char *path, size_t max_bytes, osc_str *out, osc_error *err);

/* Accepts a mapping that is empty or was never made. */
void osc_mapping_close(osc_str mapping);

/* Keeps the bytes, and lets the file be removed or replaced. A system that needs it gets a copy.
 * False if memory runs out, and the mapping is then as it was. */
bool osc_mapping_release_file(osc_str *mapping);

/* Stops the pages of a mapped file from counting as this process's memory. They stay readable. */
void osc_mapping_evict(osc_str mapping);

/* Maps a file of exactly `bytes` so that processes see each other's writes. NULL sets errno. */
void *osc_mapping_open_shared(const char *path, size_t bytes);

/* Zeroed memory, in huge pages where the system has them, or NULL. Closed like a mapping. */
void *osc_mapping_allocate(size_t bytes);

#endif
