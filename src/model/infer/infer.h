/* Proves what it can about each value of a model, without running it: its type, its symbolic shape,
 * and the elements of a small tensor. Each fact holds in every run of the model that succeeds. */
#ifndef OSC_MODEL_INFER_INFER_H
#define OSC_MODEL_INFER_INFER_H

#include "model/graph/graph.h"
#include "model/infer/size.h"

/* The most elements that are worked out for one tensor. */
enum { OSC_MOST_INFERRED_ELEMENTS = 64 };

/* Nothing is inferred about the shape of a tensor with more axes. */
enum { OSC_MOST_INFERRED_RANK = 24 };

/* All zeros says nothing. */
typedef struct {
    osc_dtype type; /* OSC_UNDEFINED if it is unknown, or the value is no tensor */
    bool has_rank;
    uint32_t rank;
    uint32_t count; /* of the elements below */
    const osc_size *dims;

    /* At most one of these is set, and then every size is fixed and there are `count` elements. */
    const osc_size *integers; /* of integers and truth values; they need not be fixed */
    const double *numbers;    /* of floats, rounded to their type */

    /* For inference's own use. */
    const struct osc_element *elements;
    const struct osc_sequence *sequence;
} osc_inferred;

/* What may be taken for granted about a model's inputs, beyond the types, ranks and fixed sizes
 * that ONNX Runtime checks. */
typedef enum {
    OSC_ASSUME_NOTHING,
    /* The model runs as its author meant it to, although ONNX Runtime enforces none of this:
     * - Axes of inputs that are declared with one name have one size, as ONNX specifies, and an
     *   input that is declared as a scalar is one.
     * - A Reshape gives the sizes that were computed for it, although it reads a size of 0 as "copy
     *   that of the input".
     * - A size that the model converts to int32 or float32 fits in that type.
     * - A pooling window fits in its input, and an empty tensor is reduced as ONNX specifies.
     *   Releases of ONNX Runtime disagree on both. */
    OSC_ASSUME_DECLARED_SIZES,
} osc_assumption;

/* All zeros is empty. It must not be moved once it is filled. */
typedef struct {
    osc_arena arena;
    osc_assumption assumption;
    osc_sizes *sizes;
    osc_inferred *values;
    size_t value_count;
} osc_inference;

/* `model` must be settled, and is changed only in that external files may be mapped. An invalid
 * graph just gives fewer facts. Time and memory are linear in its size. This replaces what `out`
 * held, and fails only when memory runs out. */
osc_status osc_infer(osc_model *model, osc_assumption assumption, osc_inference *out,
                     osc_error *err);
void osc_inference_close(osc_inference *inference);

/* Never NULL: nothing is known of OSC_NONE, or of a value that was added since. */
static inline const osc_inferred *osc_inferred_of(const osc_inference *inference, uint32_t value)
{
    static const osc_inferred nothing;
    return value < inference->value_count ? &inference->values[value] : &nothing;
}

/* What the table of operators says of a node, as bits. An unknown operator has none of them. */
typedef enum {
    OSC_OP_IS_PURE = 1, /* its outputs follow from its inputs and attributes alone */
    /* It may draw random numbers. Its `seed` is a float, but Dropout's is an integer. */
    OSC_OP_IS_RANDOM = 2,
    OSC_OP_COMMUTES = 4, /* two inputs can be swapped */
} osc_operator_trait;

bool osc_node_has_trait(const osc_node *node, osc_operator_trait trait);

/* Whether inference knows an operator of this name in ONNX's own domain. */
bool osc_is_standard_operator(const char *op);

#endif
