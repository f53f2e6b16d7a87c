/* Holds each function, the broadcasting of programs and the normalizations against double
 * precision. */
#include "check.h"

#include <float.h>
#include <stdio.h>

enum { OUT = OSC_MOST_OPERANDS, SCRATCH, TENSORS };

static char *ends[TENSORS];

static double clip(double x, double low, double high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

static double softplus(double x)
{
    return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x));
}

/* The steep functions start from a product in float32, as the nodes that they stand for do. */
static double formula(osc_step_function function, double x, double a, double b)
{
    const double results[OSC_FUNCTION_COUNT] = {
        [OSC_FUNCTION_Identity] = x,
        [OSC_FUNCTION_Add] = x + a,
        [OSC_FUNCTION_Sub] = x - a,
        [OSC_FUNCTION_Mul] = x * a,
        [OSC_FUNCTION_Div] = x / a,
        [OSC_FUNCTION_Max] = isnan(a) || a > x ? a : x,
        [OSC_FUNCTION_Min] = isnan(a) || a < x ? a : x,
        [OSC_FUNCTION_Neg] = -x,
        [OSC_FUNCTION_Abs] = fabs(x),
        [OSC_FUNCTION_Floor] = floor(x),
        [OSC_FUNCTION_Ceil] = ceil(x),
        [OSC_FUNCTION_Sqrt] = sqrt(x),
        [OSC_FUNCTION_Reciprocal] = 1 / x,
        [OSC_FUNCTION_Exp] = exp(x),
        [OSC_FUNCTION_Log] = log(x),
        [OSC_FUNCTION_Sin] = sin(x),
        [OSC_FUNCTION_Cos] = cos(x),
        [OSC_FUNCTION_Tanh] = tanh(x),
        [OSC_FUNCTION_Erf] = erf(x),
        [OSC_FUNCTION_Greater] = x > a,
        [OSC_FUNCTION_GreaterOrEqual] = x >= a,
        [OSC_FUNCTION_Where] = x != 0 ? a : b,
        [OSC_FUNCTION_Relu] = x < 0 ? 0 : x,
        [OSC_FUNCTION_LeakyRelu] = x < 0 ? x * a : x,
        [OSC_FUNCTION_Clip] = clip(x, a, b),
        [OSC_FUNCTION_Sigmoid] = 1 / (1 + exp(-x)),
        [OSC_FUNCTION_HardSigmoid] = clip(x * a + b, 0, 1),
        [OSC_FUNCTION_Swish] = x / (1 + exp(-(double)(float)(x * a))),
        [OSC_FUNCTION_HardSwish] = x * clip(x * a + b, 0, 1),
        [OSC_FUNCTION_Gelu] = x * erfc(-x / sqrt(2)) / 2,
        [OSC_FUNCTION_GeluTanh] = x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2,
        [OSC_FUNCTION_Softplus] = softplus(x),
        [OSC_FUNCTION_Softsign] = x / (1 + fabs(x)),
        [OSC_FUNCTION_Mish] = x * tanh(softplus(x)),
        [OSC_FUNCTION_Selu] = b * (x > 0 ? x : a * expm1(x)),
    };
    return (float)results[function];
}

/* Most functions are held to a relative error, even where they come near 0. */
static double allowed_error(osc_step_function function, double x, double wanted)
{
    bool is_sigmoid = function == OSC_FUNCTION_Sigmoid || function == OSC_FUNCTION_Swish;
    bool is_absolute = function == OSC_FUNCTION_Gelu || function == OSC_FUNCTION_GeluTanh ||
                       function == OSC_FUNCTION_HardSigmoid || function == OSC_FUNCTION_HardSwish;
    return fabs(wanted) * (is_sigmoid ? 1e-5 : 5e-7) +
           (is_absolute ? 1e-6 * fmin(fabs(x) + 1, 9) : 0) + (is_sigmoid ? 1e-35 : 2e-43);
}

static void run(const osc_kernels *kernels, const char *text, const osc_program_input *inputs,
                size_t input_count, float *out, size_t begin, size_t end)
{
    osc_program program;
    if (!osc_program_read(text, input_count, &program))
        exit(2);
    kernels->run_program(&(osc_program_job){.program = &program, .inputs = inputs, .out = out},
                         begin, end,
                         (float *)ends[SCRATCH] - program.slot_count * OSC_PROGRAM_BLOCK);
}

static float any_number(size_t at)
{
    static const float SPECIAL[] = {NAN, INFINITY, -INFINITY, 0,    -0.0F,  1e-40F, 1,     -1,
                                    20,  -20,      88.5F,     -100, 1.3e5F, -3e9F,  1e20F, FLT_MAX};
    return at % 4 == 0   ? SPECIAL[at / 4 % (sizeof SPECIAL / sizeof *SPECIAL)]
           : at % 4 == 1 ? uniform(6)
                         : uniform(1) * exp2f(uniform(18));
}

static void check_function(const osc_kernels *kernels, osc_step_function function, size_t count)
{
    const osc_step_function_traits *traits = &osc_step_functions[function];
    osc_program_input inputs[OSC_MOST_OPERANDS];
    float *operands[OSC_MOST_OPERANDS], *out = (float *)ends[OUT] - count;
    int64_t length = (int64_t)count;
    for (size_t i = 0; i < OSC_MOST_OPERANDS; i++) {
        operands[i] = (float *)ends[i] - count;
        bool is_parameter = i && function > OSC_FUNCTION_Where;
        for (size_t at = 0; at < count; at++)
            operands[i][at] =
                is_parameter ? 1.1F + uniform(1) : any_number(at / (1 + 63 * i) + count);
        inputs[i] = osc_program_input_of(operands[i], &length, 1, &length, 1);
    }
    char text[40];
    snprintf(text, sizeof text, "%s%.*s", traits->name, 2 * (int)traits->operands, " 0 1 2");
    run(kernels, text, inputs, OSC_MOST_OPERANDS, out, 0, count);
    for (size_t at = 0; at < count; at++) {
        double x = operands[0][at], wanted = formula(function, x, operands[1][at], operands[2][at]);
        if (is_close(out[at], wanted, isinf(wanted) ? 0 : allowed_error(function, x, wanted)))
            continue;
        printf("%s: %s of %.9g and %.9g is %.9g, not %.9g\n", kernels->name, traits->name, x,
               operands[1][at], out[at], wanted);
        exit(1);
    }
}

enum { RANK = 4 };

static size_t index_in(const int64_t *dims, const int64_t *out_dims, size_t at)
{
    size_t index = 0, step = 1;
    for (size_t axis = RANK; axis-- > 0; at /= (size_t)out_dims[axis], step *= (size_t)dims[axis])
        index += at % (size_t)out_dims[axis] % (size_t)dims[axis] * step;
    return index;
}

/* Bit `axis` of each four bits of `repeated` says that an input has the size 1 there. */
static void check_broadcast(const osc_kernels *kernels, const int64_t out_dims[RANK],
                            unsigned repeated)
{
    int64_t dims[OSC_MOST_OPERANDS][RANK];
    osc_program_input inputs[OSC_MOST_OPERANDS];
    size_t count = (size_t)(out_dims[0] * out_dims[1] * out_dims[2] * out_dims[3]);
    for (size_t i = 0; i < OSC_MOST_OPERANDS; i++) {
        size_t elements = 1;
        for (size_t axis = 0; axis < RANK; axis++, repeated >>= 1)
            elements *= (size_t)(dims[i][axis] = repeated & 1 ? 1 : out_dims[axis]);
        inputs[i] =
            osc_program_input_of(random_floats(ends[i], elements), dims[i], RANK, out_dims, RANK);
    }
    float *out = random_floats(ends[OUT], count);
    const char *text = "Sub 0 1; Max 3 2; Neg 2; Add 4 5; Sub 6 3";
    run(kernels, text, inputs, OSC_MOST_OPERANDS, out, count / 3, count);
    run(kernels, text, inputs, OSC_MOST_OPERANDS, out, 0, count / 3);
    for (size_t at = 0; at < count; at++) {
        float x[OSC_MOST_OPERANDS];
        for (size_t i = 0; i < OSC_MOST_OPERANDS; i++)
            x[i] = inputs[i].data[index_in(dims[i], out_dims, at)];
        if (out[at] != fmaxf(x[0] - x[1], x[2]) - x[2] - (x[0] - x[1])) {
            printf("%s broadcasts wrongly at %zu of %zu\n", kernels->name, at, count);
            exit(1);
        }
    }
}

static void moments_of(const float *x, size_t count, size_t step, double *mean, double *squares)
{
    *mean = *squares = 0;
    for (size_t i = 0; i < count; i++)
        *mean += x[i * step] / (double)count;
    for (size_t i = 0; i < count; i++)
        *squares += pow(x[i * step] - *mean, 2);
}

/* The numbers lie far from 0, where a sum of their squares would lose the variance. */
static void check_normalizations(const osc_kernels *kernels, size_t rows, size_t width)
{
    float *x = random_floats(ends[0], rows * width), *out = (float *)ends[OUT] - rows * width;
    float *first = random_floats(ends[1], width), *second = random_floats(ends[2], width);
    for (size_t i = 0; i < rows * width; i++)
        x[i] += 100;
    osc_layer_norm_job job = {
        .width = width, .epsilon = 0.01F, .x = x, .scale = first, .shift = second, .out = out};
    kernels->normalize_rows(&job, 0, rows);
    bool is_right = true;
    double mean, squares;
    for (size_t i = 0; i < rows * width; i++) {
        moments_of(x + i / width * width, width, 1, &mean, &squares);
        double normal = (x[i] - mean) / sqrt(squares / (double)width + 0.01);
        is_right &= is_close(out[i], normal * first[i % width] + second[i % width], 2e-4);
    }
    kernels->column_moments(x, rows, width, first, second);
    for (size_t i = 0; i < width; i++) {
        moments_of(x + i, rows, width, &mean, &squares);
        is_right &= is_close(first[i], mean, 5e-5) && is_close(second[i], squares, 1e-5);
    }
    if (!is_right) {
        printf("%s normalizes %zu x %zu wrongly\n", kernels->name, rows, width);
        exit(1);
    }
}

void check_elementwise(const osc_kernels *kernels)
{
    static const int64_t SHAPES[][RANK] = {
        {3, 50, 4, 2}, {2, 3, 37, 19}, {2, 1, 3, 700}, {2, 2, 9, 128}, {5, 7, 1, 1}};
    for (int i = 0; i < TENSORS; i++)
        ends[i] = guarded_end();
    for (int function = 0; function < OSC_FUNCTION_COUNT; function++)
        for (size_t count = 1; count <= 34; count++)
            check_function(kernels, function, count == 34 ? 9000 : count);
    for (unsigned repeated = 0; repeated < 1 << 12; repeated += 7)
        check_broadcast(kernels, SHAPES[repeated % 5], repeated);
    for (size_t width = 1; width <= 135; width++)
        check_normalizations(kernels, 1 + width % 9, width);
}
