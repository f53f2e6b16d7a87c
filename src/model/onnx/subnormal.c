/* Reads samples from the files, and not from their mappings, so that the weights never count as
 * this process's memory. */
#include "model/onnx/subnormal.h"

#include "io/file.h"
#include "os/stream.h"

enum { PIECES = 4, PIECE_ELEMENTS = 1024 };

static double sampled_share(FILE *stream, double offset, double count)
{
    uint32_t piece[PIECE_ELEMENTS];
    double seen = 0, subnormal = 0;
    for (int i = 0; i < PIECES && i * PIECE_ELEMENTS < count; i++) {
        int64_t first = (int64_t)OSC_MAX(count * i / PIECES, i * PIECE_ELEMENTS);
        size_t wanted = (size_t)OSC_MIN(count - (double)first, PIECE_ELEMENTS);
        int64_t got =
            osc_stream_read_at(stream, piece, wanted * sizeof *piece, (int64_t)offset + first * 4);
        for (int64_t k = 0; k < got / 4; k++) {
            seen++;
            subnormal += (piece[k] & 0x7f800000) == 0 && (piece[k] & 0x007fffff) != 0;
        }
    }
    return seen > 0 ? subnormal / seen : 0;
}

const double *osc_model_subnormal_shares(osc_arena *arena, const osc_model *model)
{
    double *shares = OSC_NEW(arena, double, model->weights.len);
    const char *open_file = NULL;
    FILE *stream = NULL;
    for (size_t i = 0; shares && i < model->weights.len; i++) {
        const osc_weight *weight = &model->weights.at[i];
        double count = osc_shape_elements(&weight->shape);
        double offset = weight->raw.at ? (double)(weight->raw.at - model->file.at)
                                       : (double)weight->file_offset;
        if (weight->shape.type != OSC_FLOAT32 || (!weight->raw.at && !weight->file) ||
            !(count > OSC_SMALL_WEIGHT && offset + count < 0x1p50))
            continue;
        const char *file = weight->raw.at ? osc_basename(model->path) : weight->file;
        if (!open_file || !osc_same(open_file, file)) {
            if (stream)
                fclose(stream);
            const char *path = osc_path_beside(arena, model->path, file);
            stream = osc_stream_open(path, OSC_STREAM_READ_NO_WAIT);
            open_file = file;
        }
        shares[i] = stream ? sampled_share(stream, offset, count) : 0;
    }
    if (stream)
        fclose(stream);
    return shares;
}
