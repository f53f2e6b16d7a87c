/* Quantizing comes after the exact rewrites, so it reads our own operators as well as ORT's. */
#include "rewrite/quantize/layer_weights.h"

#include "model/onnx/weights.h"
#include "rewrite/match/query.h"
#include "rewrite/weights/catalogue.h"

enum { LARGEST_SIZE = 1 << 24 };

static size_t blocks_in_column(const osc_layer_weights *w)
{
    return (w->depth - 1) / w->blocks.block_size + 1;
}

static size_t zero_point_bytes_in_column(const osc_layer_weights *w)
{
    return (blocks_in_column(w) * w->blocks.bits + 7) / 8;
}

/* The elements of a constant of this type and size, or NULL. */
static const void *constant_elements(osc_rewrite_context *c, uint32_t value, osc_dtype type,
                                     size_t count)
{
    const osc_weight *weight = osc_value_constant(c->model, value);
    osc_str elements;
    bool fits = weight && weight->shape.type == type &&
                osc_shape_elements(&weight->shape) == (double)count &&
                osc_weight_data(c->model, weight, &elements);
    return fits ? elements.at : NULL;
}

static bool is_size(int64_t size)
{
    return size > 0 && size <= LARGEST_SIZE;
}

static bool read_blocks(osc_rewrite_context *c, osc_layer_weights *out)
{
    enum { ELEMENTS = 1, SCALES, ZERO_POINTS, GROUP_INDICES };
    const osc_node *node = c->anchor;
    int64_t depth = osc_node_int(node, "K", 0), columns = osc_node_int(node, "N", 0);
    int64_t bits = osc_node_int(node, "bits", 4), block_size = osc_node_int(node, "block_size", 0);
    if (!is_size(depth) || !is_size(columns) || !is_size(block_size) || block_size % 16 ||
        (bits != 4 && bits != 8) || osc_node_input(node, GROUP_INDICES) != OSC_NONE ||
        osc_node_int(node, "weight_prepacked", 0))
        return false;
    *out =
        (osc_layer_weights){.depth = (size_t)depth,
                            .columns = (size_t)columns,
                            .blocks = {.bits = (unsigned)bits, .block_size = (size_t)block_size}};
    osc_stored_blocks *b = &out->blocks;
    size_t blocks = out->columns * blocks_in_column(out);
    uint32_t zero_points = osc_node_input(node, ZERO_POINTS);
    b->elements = constant_elements(c, osc_node_input(node, ELEMENTS), OSC_UINT8,
                                    blocks * b->block_size * b->bits / 8);
    b->scales = constant_elements(c, osc_node_input(node, SCALES), OSC_FLOAT32, blocks);
    b->zero_points = constant_elements(c, zero_points, OSC_UINT8,
                                       out->columns * zero_point_bytes_in_column(out));
    return b->elements && b->scales && (b->zero_points || zero_points == OSC_NONE);
}

/* Panels are [panels, rows..., OSC_PANEL_COLUMNS]. */
static bool read_panels(osc_rewrite_context *c, bool is_convolution, osc_layer_weights *out)
{
    const osc_node *node = c->anchor;
    const osc_weight *panels = osc_value_constant(c->model, osc_node_input(node, 1));
    int64_t columns = is_convolution ? osc_fixed_dim_of(c, osc_node_input(node, 2), 0)
                                     : osc_node_int(node, "columns", 0);
    if (!panels || !is_size(columns) || osc_node_int(node, "group", 1) != 1)
        return false;
    const osc_shape *shape = &panels->shape;
    *out = (osc_layer_weights){.columns = (size_t)columns, .is_in_panels = true};
    if (!(is_convolution ? shape->rank == 4 || shape->rank == 5 : shape->rank == 3) ||
        osc_shape_dim(shape, -1) != OSC_PANEL_COLUMNS ||
        shape->dims[0] != (int64_t)osc_panel_count(out) ||
        !osc_matrix_of_weight(c, panels, &out->matrix))
        return false;
    out->depth = out->matrix.rows / osc_panel_count(out);
    out->channels = is_convolution ? (size_t)osc_shape_dim(shape, -2) : 0;
    return true;
}

bool osc_is_lookup(const osc_node *node)
{
    return osc_node_is(node, "Gather") || osc_node_is_ours(node, "NarrowGather");
}

bool osc_layer_weights_of(osc_rewrite_context *c, osc_layer_weights *out)
{
    const osc_node *node = c->anchor;
    if (!osc_is_float32(c, node->outputs[0]))
        return false;
    if (osc_node_is(node, "com.microsoft:MatMulNBits"))
        return read_blocks(c, out);
    if (osc_node_is_ours(node, "Linear Narrow ChannelsLastConv"))
        return read_panels(c, osc_node_is_ours(node, "ChannelsLastConv"), out);
    osc_matrix matrix;
    uint32_t weight;
    bool is_gather = osc_node_is(node, "Gather");
    if (!osc_matrix_of_node(c, is_gather, &matrix, &weight))
        return false;
    if (is_gather)
        matrix = osc_matrix_transposed(matrix);
    *out = (osc_layer_weights){.depth = matrix.rows, .columns = matrix.columns, .matrix = matrix};
    return true;
}

static int packed_element(const uint8_t *bytes, unsigned bits, size_t index)
{
    return bits == 8 ? bytes[index] : bytes[index / 2] >> (index % 2 * 4) & 0xf;
}

static float stored_scale(const osc_layer_weights *w, size_t column, size_t block)
{
    float scale;
    memcpy(&scale, w->blocks.scales + (column * blocks_in_column(w) + block) * sizeof scale,
           sizeof scale);
    return scale;
}

static void read_column_of_blocks(const osc_layer_weights *w, size_t column, osc_panel_row *out)
{
    const osc_stored_blocks *b = &w->blocks;
    size_t blocks = blocks_in_column(w);
    const uint8_t *elements = b->elements + column * blocks * b->block_size * b->bits / 8;
    for (size_t block = 0; block < blocks; block++) {
        float scale = stored_scale(w, column, block);
        int zero = b->zero_points
                       ? packed_element(b->zero_points + column * zero_point_bytes_in_column(w),
                                        b->bits, block)
                       : 1 << (b->bits - 1);
        size_t end = OSC_MIN((block + 1) * b->block_size, w->depth);
        for (size_t k = block * b->block_size; k < end; k++)
            out[k][column % OSC_PANEL_COLUMNS] =
                scale * (float)(packed_element(elements, b->bits, k) - zero);
    }
}

void osc_read_panel(const osc_layer_weights *w, size_t panel, osc_panel_row *out)
{
    size_t first = panel * OSC_PANEL_COLUMNS;
    if (w->blocks.bits) {
        memset(out, 0, w->depth * sizeof *out);
        for (size_t column = first; column < OSC_MIN(first + OSC_PANEL_COLUMNS, w->columns);
             column++)
            read_column_of_blocks(w, column, out);
        return;
    }
    for (size_t k = 0; k < w->depth; k++)
        osc_matrix_read_run(&w->matrix, w->is_in_panels ? panel * w->depth + k : k,
                            w->is_in_panels ? 0 : first, out[k]);
}

void osc_read_stored_scales(const osc_layer_weights *w, size_t panel, size_t row, osc_panel_row out)
{
    for (size_t j = 0; j < OSC_PANEL_COLUMNS; j++) {
        size_t column = panel * OSC_PANEL_COLUMNS + j;
        out[j] = column < w->columns ? stored_scale(w, column, row / w->blocks.block_size) : 0;
    }
}

double osc_stored_bytes_per_weight(const osc_layer_weights *w)
{
    if (w->blocks.bits)
        return w->blocks.bits / 8.0 + (double)sizeof(float) / (double)w->blocks.block_size;
    /* ORT widens any other matrix when it loads the model. */
    return osc_dtype_bits(w->is_in_panels ? w->matrix.stored_type : OSC_FLOAT32) / 8.0;
}
