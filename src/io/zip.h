/* Reads the members of a zip archive held in memory: what NumPy's .npz needs. */
#ifndef OSC_IO_ZIP_H
#define OSC_IO_ZIP_H

#include "base/text.h"

typedef struct {
    const char *name;
    osc_str bytes;
} osc_zip_member;

typedef OSC_ARRAY(osc_zip_member) osc_zip_members;

/* Unpacks every member into `arena` and checks its CRC. Fails if together they exceed
 * `max_bytes`. `path` is for messages. */
osc_status osc_zip_read(osc_arena *arena, const char *path, osc_str archive, uint64_t max_bytes,
                        osc_zip_members *out, osc_error *err);

#endif
