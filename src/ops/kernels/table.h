/* The one table of kernels. Operators choose a row of it, and tests and benchmarks go through all.
 */
#ifndef OSC_OPS_KERNELS_TABLE_H
#define OSC_OPS_KERNELS_TABLE_H

#include "ops/kernels/attention.h"
#include "ops/kernels/convolution.h"
#include "ops/kernels/deformable.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/gated.h"
#include "ops/kernels/linear.h"
#include "ops/kernels/quantized.h"

/* A kernel `name` has the type osc_name_kernel, and a *_simd.c file defines it as OSC_KERNEL(name).
 */
/* clang-format off */
#define OSC_KERNELS(X, isa)    \
    X(gated, isa)              \
    X(run_program, isa)        \
    X(add_row, isa)            \
    X(normalize_rows, isa)     \
    X(column_moments, isa)     \
    X(linear, isa)             \
    X(convolve, isa)           \
    X(convolve_depthwise, isa) \
    X(convolve_winograd, isa)  \
    X(deformable, isa)         \
    X(attend_in_parts, isa)    \
    X(prepare_keys, isa)       \
    X(attend_in_tiles, isa)

/* A *_integer.c file defines these as OSC_INTEGER_KERNEL(name). A set that only adds a dot product
 * of bytes to another has its own of these, and shares the rest. */
#define OSC_INTEGER_KERNELS(X, isa) \
    X(round_rows, isa)              \
    X(quantized_linear, isa)        \
    X(round_picture, isa)           \
    X(quantized_convolve, isa)
/* clang-format on */

#define OSC_KERNEL_MEMBER(name, isa) osc_##name##_kernel *name;
#define OSC_KERNEL_DECLARE(name, isa) osc_##name##_kernel osc_##name##_##isa;

/* The kernels of one instruction set. They are NULL if it belongs to another kind of processor. */
typedef struct {
    const char *name;
    unsigned needs; /* bits of os/cpu.h */
    OSC_KERNELS(OSC_KERNEL_MEMBER, )
    OSC_INTEGER_KERNELS(OSC_KERNEL_MEMBER, )
} osc_kernels;

/* From the scalar reference to the widest. */
enum { OSC_KERNEL_SETS = 7 };
extern const osc_kernels osc_kernel_table[OSC_KERNEL_SETS];

static inline bool osc_kernels_can_run(const osc_kernels *kernels, unsigned features)
{
    return (kernels->needs & features) == kernels->needs;
}

/* The widest set that can run, up to the one named `cap`, which may be NULL or empty. NULL if no
 * set has that name. */
const osc_kernels *osc_kernels_choose(unsigned features, const char *cap);

#endif
