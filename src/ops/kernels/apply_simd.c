/* One loop for each function. A NaN in an operand gives NaN, as ONNX specifies. */
#include "ops/kernels/apply.h"
#include "ops/kernels/transcendental.h"

/* These give `x` where either is NaN. */
INLINE vf at_least(vf x, vf bound)
{
    return V_AT_LEAST(x, bound);
}

INLINE vf at_most(vf x, vf bound)
{
    return V_AT_MOST(x, bound);
}

/* A truth value is 1 or 0. */
INLINE vf truth(vi mask)
{
    return v_select(mask, v_splat(1), v_splat(0));
}

INLINE vi is_nan(vf x)
{
    return (vi)v_abs(x) > (vi)v_splat(INFINITY);
}

INLINE vf evaluate(osc_step_function function, vf x, vf a, vf b)
{
    switch (function) {
    case OSC_FUNCTION_Add:
        return x + a;
    case OSC_FUNCTION_Sub:
        return x - a;
    case OSC_FUNCTION_Mul:
        return x * a;
    case OSC_FUNCTION_Div:
        return x / a;
    case OSC_FUNCTION_Max:
        return v_select(is_nan(a), a, at_least(x, a));
    case OSC_FUNCTION_Min:
        return v_select(is_nan(a), a, at_most(x, a));
    case OSC_FUNCTION_Neg:
        return -x;
    case OSC_FUNCTION_Abs:
        return v_abs(x);
    case OSC_FUNCTION_Floor:
        return v_floor(x);
    case OSC_FUNCTION_Ceil:
        return -v_floor(-x);
    case OSC_FUNCTION_Sqrt:
        return v_sqrt(x);
    case OSC_FUNCTION_Reciprocal:
        return 1 / x;
    case OSC_FUNCTION_Exp:
        return v_exp(x);
    case OSC_FUNCTION_Log:
        return v_log(x);
    case OSC_FUNCTION_Sin:
        return v_sin(x);
    case OSC_FUNCTION_Cos:
        return v_cos(x);
    case OSC_FUNCTION_Tanh:
        return v_tanh(x);
    case OSC_FUNCTION_Erf:
        return v_erf(x);
    case OSC_FUNCTION_Greater:
        return truth(x > a);
    case OSC_FUNCTION_GreaterOrEqual:
        return truth(x >= a);
    case OSC_FUNCTION_Where:
        return v_select(x != 0, a, b);
    case OSC_FUNCTION_Relu:
        return v_at_least(x, 0);
    case OSC_FUNCTION_LeakyRelu:
        return v_select(x < 0, x * a, x);
    case OSC_FUNCTION_Clip:
        return at_most(at_least(x, a), b);
    case OSC_FUNCTION_Sigmoid:
        return v_times_sigmoid(v_splat(1), x);
    case OSC_FUNCTION_HardSigmoid:
        return v_at_most(v_at_least(x * a + b, 0), 1);
    case OSC_FUNCTION_Swish:
        return v_times_sigmoid(x, x * a);
    case OSC_FUNCTION_HardSwish:
        return x * v_at_most(v_at_least(x * a + b, 0), 1);
    case OSC_FUNCTION_Gelu:
        return v_gelu(x);
    case OSC_FUNCTION_GeluTanh:
        return v_gelu_tanh(x);
    case OSC_FUNCTION_Softplus:
        return v_softplus(x);
    case OSC_FUNCTION_Softsign:
        return x / (1 + v_abs(x));
    case OSC_FUNCTION_Mish:
        return v_mish(x);
    case OSC_FUNCTION_Selu:
        return b * v_select(x > 0, x, a * v_expm1(v_at_most(x, 0)));
    case OSC_FUNCTION_Identity:
    case OSC_FUNCTION_COUNT:
        break;
    }
    return x;
}

/* The compiler drops the loads of operands that the function lacks. Rows are for `activate`, whose
 * first operand is the output. */
INLINE void apply_to_rows(osc_step_function function, size_t operand_count,
                          const osc_operand *operands, float *out, size_t rows, size_t count,
                          size_t stride)
{
    for (size_t row = 0; row < rows; row++) {
        const float *at[OSC_MOST_OPERANDS];
        size_t steps[OSC_MOST_OPERANDS], left = count;
        vf x[OSC_MOST_OPERANDS] = {0};
        float *to = out + row * stride;
        UNROLLED (i, operand_count) {
            steps[i] = operands[i].step;
            at[i] = operands[i].data + (i ? 0 : row * stride);
        }
        for (; left >= LANES; left -= LANES, to += LANES) {
            UNROLLED (i, operand_count) {
                x[i] = v_load(false, at[i], 0);
                at[i] += steps[i];
            }
            v_store(false, to, 0, evaluate(function, x[0], x[1], x[2]));
        }
        if (!left)
            continue;
        UNROLLED (i, operand_count)
            x[i] = v_load_part(false, at[i], 0, left);
        v_store_part(false, to, 0, left, evaluate(function, x[0], x[1], x[2]));
    }
}

typedef void loop(const osc_operand *operands, float *out, size_t rows, size_t count,
                  size_t stride);

#define DEFINE_LOOP(name, operand_count, needs_subnormals)                                       \
    static void apply_##name(const osc_operand *operands, float *out, size_t rows, size_t count, \
                             size_t stride)                                                      \
    {                                                                                            \
        apply_to_rows(OSC_FUNCTION_##name, operand_count, operands, out, rows, count, stride);   \
    }
OSC_FUNCTIONS(DEFINE_LOOP)

#define LIST_LOOP(name, operand_count, needs_subnormals) apply_##name,
static loop *const LOOPS[] = {OSC_FUNCTIONS(LIST_LOOP)};

void OSC_KERNEL(apply)(osc_step_function function, const osc_operand operands[OSC_MOST_OPERANDS],
                       float *out, size_t count)
{
    LOOPS[function](operands, out, 1, count, 0);
}

void OSC_KERNEL(activate)(const osc_fused_activation *activation, float *data, size_t rows,
                          size_t columns, size_t stride)
{
    if (activation->function == OSC_FUNCTION_Identity)
        return;
    float constants[2][LANES];
    v_store(false, constants[0], 0, v_splat(activation->alpha));
    v_store(false, constants[1], 0, v_splat(activation->beta));
    osc_operand operands[] = {{data, LANES}, {constants[0], 0}, {constants[1], 0}};
    if (columns == stride)
        LOOPS[activation->function](operands, data, 1, rows * columns, 0);
    else
        LOOPS[activation->function](operands, data, rows, columns, stride);
}
