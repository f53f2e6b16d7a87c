/* The functions of single elements, of which programs and activations are made. Their names are a
 * stored format: see docs/operators.md. */
#ifndef OSC_OPS_KERNELS_FUNCTION_H
#define OSC_OPS_KERNELS_FUNCTION_H

#include <stdbool.h>
#include <stddef.h>

/* Each with its number of operands, and whether a subnormal operand can give a result that is far
 * from what 0 gives. */
#define OSC_FUNCTIONS(X)       \
    X(Identity, 1, false)      \
    X(Add, 2, false)           \
    X(Sub, 2, false)           \
    X(Mul, 2, false)           \
    X(Div, 2, true)            \
    X(Max, 2, false)           \
    X(Min, 2, false)           \
    X(Neg, 1, false)           \
    X(Abs, 1, false)           \
    X(Floor, 1, true)          \
    X(Ceil, 1, true)           \
    X(Sqrt, 1, true)           \
    X(Reciprocal, 1, true)     \
    X(Exp, 1, false)           \
    X(Log, 1, true)            \
    X(Sin, 1, false)           \
    X(Cos, 1, false)           \
    X(Tanh, 1, false)          \
    X(Erf, 1, false)           \
    X(Greater, 2, true)        \
    X(GreaterOrEqual, 2, true) \
    X(Where, 3, false)         \
    X(Relu, 1, false)          \
    X(LeakyRelu, 2, false)     \
    X(Clip, 3, false)          \
    X(Sigmoid, 1, false)       \
    X(HardSigmoid, 3, false)   \
    X(Swish, 2, false)         \
    X(HardSwish, 3, false)     \
    X(Gelu, 1, false)          \
    X(GeluTanh, 1, false)      \
    X(Softplus, 1, false)      \
    X(Softsign, 1, false)      \
    X(Mish, 1, false)          \
    X(Selu, 3, false)

#define OSC_FUNCTION_CONSTANT(name, operands, needs_subnormals) OSC_FUNCTION_##name,
typedef enum { OSC_FUNCTIONS(OSC_FUNCTION_CONSTANT) OSC_FUNCTION_COUNT } osc_step_function;

enum { OSC_MOST_OPERANDS = 3 };

typedef struct {
    const char *name;
    size_t operands;
    bool needs_subnormals;
} osc_step_function_traits;

extern const osc_step_function_traits osc_step_functions[OSC_FUNCTION_COUNT];

/* OSC_FUNCTION_COUNT if there is none of this name. */
osc_step_function osc_step_function_named(const char *name, size_t length);

/* A function whose second and third operands are constants. All zeros changes nothing. */
typedef struct {
    osc_step_function function;
    float alpha, beta;
} osc_fused_activation;

#endif
