/* Lays out an .npz file without compression, so that the library that `record` preloads needs no
 * zlib, of which the program may have a release of its own. */
#ifndef OSC_CAPTURE_NPZ_H
#define OSC_CAPTURE_NPZ_H

#include "base/text.h"

/* Python fills this too. */
typedef struct {
    const char *name;
    const char *type; /* as NumPy spells it, such as "<f4" */
    const int64_t *dims;
    size_t rank;
    const char *data; /* in row-major order */
    size_t bytes;
} osc_npz_array;

/* The file's bytes are those of the pieces, which borrow the arrays' data. */
typedef OSC_ARRAY(osc_str) osc_npz_pieces;

/* False if memory runs out, or if the file would be past the plain zip format's limit of 4 GiB. */
bool osc_npz_lay_out(osc_arena *arena, const osc_npz_array *arrays, size_t count,
                     osc_npz_pieces *out);

#endif
