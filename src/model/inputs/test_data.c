/* A file of test data is one TensorProto. */
#include "model/inputs/test_data.h"

#include "model/onnx/tensor.h"

#include <math.h>

static bool holds_strings(osc_str data, double count)
{
    for (size_t i = 0; i < data.len; i++)
        count -= !data.at[i];
    return count == 0 && (!data.len || !data.at[data.len - 1]);
}

osc_status osc_onnx_read_feed(osc_arena *arena, const char *path, osc_str message, osc_feed *out,
                              osc_error *err)
{
    osc_weight weight;
    osc_str name;
    bool whole = osc_onnx_read_weight(arena, message, &name, &weight) && !weight.file;
    if (whole) {
        *out = (osc_feed){.name = osc_str_copy(arena, name),
                          .shape = weight.shape,
                          .fill = OSC_FILL_DATA,
                          .data = osc_onnx_gather_elements(arena, message, weight.shape.type),
                          .source = path};
        whole = weight.shape.type == OSC_STRING
                    ? holds_strings(out->data, osc_shape_elements(&weight.shape))
                    : osc_shape_bytes(&weight.shape) == (double)out->data.len;
    }
    OSC_TRY(osc_arena_status(arena, err));
    if (!whole)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is not a whole .npy, .npz or ONNX tensor file; save the input with "
                        "numpy.save or onnx.save_tensor",
                        path);
    return OSC_OK;
}
