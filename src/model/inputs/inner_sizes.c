/* Inference gives each size as a formula in the inputs' axes. We put numbers into those. */
#include "model/inputs/inner_sizes.h"

#include <math.h>

/* Four minutes of audio at 16 kHz. A need that this does not meet is not one of length. */
enum { MOST_SIZE = 1 << 22 };

static bool slides_window(const osc_node *node)
{
    return osc_is_known_domain(node->domain) && osc_mentions(node->op, "Conv Pool STFT");
}

static bool reflects(const osc_node *node)
{
    return osc_node_is(node, "Pad") && osc_node_text_is(node, "mode", "constant", "reflect");
}

static bool has_needs(const osc_node *node)
{
    return slides_window(node) || reflects(node) || osc_node_is(node, "TopK");
}

/* The wider side of the padding that adds `added` to an axis. */
static osc_size wider_pad(const osc_inference *inference, const osc_node *node, osc_size added)
{
    const osc_inferred *pads = osc_inferred_of(inference, osc_node_input(node, 1));
    osc_sizes *sizes = inference->sizes;
    osc_size widest = osc_size_divide(sizes, added, osc_size_of(sizes, 2));
    for (uint32_t i = 0; pads->integers && i < pads->count; i++)
        widest = osc_size_max(sizes, widest, pads->integers[i]);
    return osc_size_min(sizes, widest, added);
}

static void add_needs(osc_inner_sizes *inner, const osc_node *node)
{
    osc_inference *inference = &inner->inference;
    osc_sizes *sizes = inference->sizes;
    const osc_inferred *in = osc_inferred_of(inference, osc_node_input(node, 0)),
                       *out = osc_inferred_of(inference, osc_node_output(node, 0));
    for (uint32_t axis = 0; out->has_rank && axis < out->rank; axis++) {
        osc_size need = out->dims[axis];
        if (!slides_window(node)) {
            if (!in->has_rank || in->rank != out->rank)
                return;
            osc_size added = osc_size_subtract(sizes, out->dims[axis], in->dims[axis]);
            need = reflects(node)
                       ? osc_size_subtract(sizes, in->dims[axis], wider_pad(inference, node, added))
                       : osc_size_subtract(sizes, osc_size_of(sizes, 1), added);
        }
        OSC_PUSH(&inference->arena, inner->needs, need);
    }
}

/* Without inference, sizes are still found by trial, so its failure is no error. */
static bool read_graph(osc_inner_sizes *inner)
{
    osc_model *model = inner->model;
    osc_error ignored;
    if (model && !inner->is_read &&
        osc_infer(model, OSC_ASSUME_DECLARED_SIZES, &inner->inference, &ignored) == OSC_OK)
        for (size_t n = 0; n < model->nodes.len; n++)
            if (has_needs(&model->nodes.at[n]))
                add_needs(inner, &model->nodes.at[n]);
    inner->is_read = true;
    return model && inner->inference.sizes && !inner->inference.arena.failed;
}

static double combine(osc_atom_kind kind, double a, double b)
{
    if (isnan(a) || isnan(b))
        return NAN;
    switch (kind) {
    case OSC_ATOM_DIVIDE:
        return b == 0 ? NAN : floor(a / b);
    case OSC_ATOM_MIN:
        return fmin(a, b);
    case OSC_ATOM_MAX:
        return fmax(a, b);
    case OSC_ATOM_BROADCAST:
        return a == 1 ? b : a;
    default:
        return a == 0 ? b : a;
    }
}

static double atom_number(const osc_atom *atom, const double *numbers)
{
    double number = atom->operand_count ? numbers[atom->operands[0]] : NAN;
    for (uint32_t i = 1; i < atom->operand_count; i++)
        number = combine(atom->kind, number, numbers[atom->operands[i]]);
    return number;
}

static double polynomial_number(const osc_sizes *sizes, osc_size size, const double *numbers)
{
    double sum = 0;
    for (size_t t = 0; t < osc_size_term_count(sizes, size); t++) {
        osc_size_term term = osc_size_term_at(sizes, size, t);
        double product = (double)term.coefficient;
        for (uint32_t i = 0; i < term.atom_count; i++)
            product *= numbers[term.atoms[i]];
        sum += product;
    }
    return sum;
}

/* The numbers of the sizes up to some last one. NaN is unknown. */
typedef struct {
    double *at;
    size_t len;
} size_numbers;

static size_numbers make_room(osc_inner_sizes *inner, osc_size last)
{
    size_numbers numbers = {OSC_NEW(&inner->inference.arena, double, (size_t)last + 1), 0};
    for (; numbers.at && numbers.len <= last; numbers.len++)
        numbers.at[numbers.len] = NAN;
    return numbers;
}

static const osc_atom *input_axis(const osc_inner_sizes *inner, osc_size size)
{
    const osc_atom *atom = osc_size_atom(inner->inference.sizes, size);
    return atom && atom->kind == OSC_ATOM_INPUT_AXIS ? atom : NULL;
}

/* Fills in all but the inputs' axes. A size is made after those that it is built from. */
static void work_out(const osc_inner_sizes *inner, size_numbers numbers)
{
    const osc_sizes *sizes = inner->inference.sizes;
    for (osc_size size = 0; size < numbers.len; size++) {
        const osc_atom *atom = osc_size_atom(sizes, size);
        if (!input_axis(inner, size))
            numbers.at[size] =
                atom ? atom_number(atom, numbers.at) : polynomial_number(sizes, size, numbers.at);
    }
}

static size_t unmet_needs(const osc_inner_sizes *inner, size_numbers numbers, osc_size axis,
                          int64_t tried)
{
    numbers.at[axis] = (double)tried;
    work_out(inner, numbers);
    size_t unmet = 0;
    for (size_t i = 0; i < inner->needs.len; i++)
        unmet += numbers.at[inner->needs.at[i]] < 1;
    return unmet;
}

static bool has_needy_node(const osc_model *model)
{
    for (size_t n = 0; model && n < model->nodes.len; n++)
        if (has_needs(&model->nodes.at[n]))
            return true;
    return false;
}

int64_t osc_least_size(osc_inner_sizes *inner, uint32_t value, uint32_t axis)
{
    if (!has_needy_node(inner->model) || !read_graph(inner))
        return 1;
    const osc_inferred *input = osc_inferred_of(&inner->inference, value);
    if (axis >= input->rank || !input_axis(inner, input->dims[axis]))
        return 1;
    osc_size own = input->dims[axis], last = own;
    for (size_t i = 0; i < inner->needs.len; i++)
        last = OSC_MAX(last, inner->needs.at[i]);
    size_numbers numbers = make_room(inner, last);
    if (!numbers.at)
        return 1;
    size_t never_met = unmet_needs(inner, numbers, own, MOST_SIZE);
    int64_t low = 1, high = MOST_SIZE;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (unmet_needs(inner, numbers, own, middle) > never_met)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t osc_inner_size(osc_inner_sizes *inner, const osc_feeds *feeds, uint32_t value,
                       uint32_t axis)
{
    const osc_inferred *facts =
        read_graph(inner) ? osc_inferred_of(&inner->inference, value) : NULL;
    if (!facts || axis >= facts->rank)
        return -1;
    size_numbers numbers = make_room(inner, facts->dims[axis]);
    for (osc_size size = 0; size < numbers.len; size++) {
        const osc_atom *atom = input_axis(inner, size);
        const osc_feed *feed =
            atom ? osc_feed_named(feeds, inner->model->values.at[atom->value].name) : NULL;
        if (feed)
            numbers.at[size] = (double)osc_shape_dim(&feed->shape, atom->axis);
    }
    work_out(inner, numbers);
    double number = numbers.len ? numbers.at[numbers.len - 1] : NAN;
    return number >= 0 && number <= INT32_MAX ? (int64_t)number : -1;
}

void osc_inner_sizes_close(osc_inner_sizes *inner)
{
    osc_inference_close(&inner->inference);
    *inner = (osc_inner_sizes){.model = inner->model};
}
