/* Computes single elements, as ONNX Runtime does.
 *
 * Numbers are computed as doubles and rounded to their type when they are stored. For the basic
 * operations, rounding twice in this way gives the same result as rounding once. */
#include "model/infer/operators.h"

#include <math.h>

enum { LARGEST_EXACT_DENOMINATOR = 1024 };

static bool is_number(osc_element element)
{
    return !element.denominator;
}

static bool give_number(double number, osc_element *out)
{
    *out = (osc_element){.number = number};
    return !isnan(number);
}

static bool give_truth(bool truth, osc_element *out)
{
    *out = osc_integer_element(truth ? OSC_SIZE_ONE : OSC_SIZE_ZERO);
    return true;
}

static bool give_fraction(const osc_rule_context *c, osc_size size, int64_t denominator,
                          bool is_length, osc_element *out)
{
    /* An unknown atom may stand for a result that wrapped around. */
    const osc_atom *atom = osc_size_atom(c->sizes, size);
    *out = (osc_element){.size = size,
                         .denominator = (uint16_t)denominator,
                         .is_length = is_length && !(atom && atom->kind == OSC_ATOM_UNKNOWN)};
    return denominator > 0 && denominator <= UINT16_MAX;
}

static bool has_floats(const osc_rule_context *c)
{
    return osc_dtype_is_float(osc_input(c, 0)->type);
}

static bool are_lengths(const osc_rule_context *c, osc_element a, osc_element b)
{
    return osc_is_never_negative(c, a) && osc_is_never_negative(c, b);
}

/* Makes an element a fraction whose denominator is a power of two, which no float type rounds. */
static bool make_exact_fraction(const osc_rule_context *c, osc_element *element)
{
    if (!is_number(*element))
        return (element->denominator & (element->denominator - 1)) == 0;
    for (int denominator = 1; denominator <= LARGEST_EXACT_DENOMINATOR; denominator *= 2) {
        double scaled = element->number * denominator;
        if (fabs(scaled) < 0x1p31 && scaled == floor(scaled)) {
            *element = (osc_element){.size = osc_size_of(c->sizes, (int64_t)scaled),
                                     .denominator = (uint16_t)denominator};
            return true;
        }
    }
    return false;
}

bool osc_common_denominator(const osc_rule_context *c, osc_element *a, osc_element *b)
{
    if (!make_exact_fraction(c, a) || !make_exact_fraction(c, b))
        return false;
    osc_element *coarser = a->denominator < b->denominator ? a : b;
    uint16_t common = OSC_MAX(a->denominator, b->denominator);
    if (coarser->denominator != common)
        coarser->size = osc_size_affine(c->sizes, coarser->size, common / coarser->denominator, 0);
    coarser->denominator = common;
    return true;
}

bool osc_compute_add(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    if (is_number(a) && is_number(b))
        return give_number(a.number + b.number, out);
    return osc_common_denominator(c, &a, &b) &&
           give_fraction(c, osc_size_add(c->sizes, a.size, b.size), a.denominator,
                         are_lengths(c, a, b), out);
}

bool osc_compute_subtract(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    if (is_number(a) && is_number(b))
        return give_number(a.number - b.number, out);
    return osc_common_denominator(c, &a, &b) &&
           give_fraction(c, osc_size_subtract(c->sizes, a.size, b.size), a.denominator, false, out);
}

bool osc_compute_multiply(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    if (is_number(a) && is_number(b))
        return give_number(a.number * b.number, out);
    if (!make_exact_fraction(c, &a) || !make_exact_fraction(c, &b))
        return false;
    osc_size product = osc_size_multiply(c->sizes, a.size, b.size);
    bool has_unknown_sign = has_floats(c) && product == OSC_SIZE_ZERO;
    return !has_unknown_sign && give_fraction(c, product, (int64_t)a.denominator * b.denominator,
                                              are_lengths(c, a, b), out);
}

static bool divide_integers(const osc_rule_context *c, osc_element a, osc_element b,
                            osc_element *out)
{
    int64_t x, y;
    osc_size quotient;
    if (b.size == OSC_SIZE_ZERO)
        return false;
    if (osc_size_is_fixed(c->sizes, a.size, &x) && osc_size_is_fixed(c->sizes, b.size, &y))
        return x != INT64_MIN && y && give_fraction(c, osc_size_of(c->sizes, x / y), 1, false, out);
    if (are_lengths(c, a, b))
        return give_fraction(c, osc_size_divide(c->sizes, a.size, b.size), 1, true, out);
    if (osc_size_divide_exactly(c->sizes, a.size, b.size, &quotient))
        return give_fraction(c, quotient, 1, false, out);
    if (!osc_is_never_negative(c, b))
        return false;
    /* Div rounds toward zero, so the two signs are divided apart. */
    osc_size above = osc_size_max(c->sizes, a.size, OSC_SIZE_ZERO);
    osc_size below = osc_size_subtract(c->sizes, above, a.size);
    quotient = osc_size_subtract(c->sizes, osc_size_divide(c->sizes, above, b.size),
                                 osc_size_divide(c->sizes, below, b.size));
    return give_fraction(c, quotient, 1, false, out);
}

bool osc_compute_divide(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    if (is_number(a) && is_number(b))
        return b.number != 0 && give_number(a.number / b.number, out);
    if (!has_floats(c))
        return divide_integers(c, a, b, out);
    int64_t divisor;
    return osc_common_denominator(c, &a, &b) && osc_size_is_fixed(c->sizes, b.size, &divisor) &&
           give_fraction(c, a.size, divisor, a.is_length, out);
}

/* ONNX Runtime computes some operations on integers with doubles. */
static bool fit_doubles(const osc_rule_context *c, osc_element a, osc_element b)
{
    return osc_type_holds(c, OSC_FLOAT64, a.size) && osc_type_holds(c, OSC_FLOAT64, b.size);
}

bool osc_compute_remainder(const osc_rule_context *c, osc_element a, osc_element b,
                           osc_element *out)
{
    bool follows_dividend = osc_node_int(c->node, "fmod", 0) != 0;
    if (has_floats(c))
        return follows_dividend && is_number(a) && is_number(b) &&
               give_number(fmod(a.number, b.number), out);
    if (is_number(a) || is_number(b) || b.size == OSC_SIZE_ZERO || !fit_doubles(c, a, b))
        return false;
    osc_element quotient = osc_integer_element(osc_size_divide(c->sizes, a.size, b.size));
    if (follows_dividend && !divide_integers(c, a, b, &quotient))
        return false;
    osc_size multiple = osc_size_multiply(c->sizes, quotient.size, b.size);
    return give_fraction(c, osc_size_subtract(c->sizes, a.size, multiple), 1, are_lengths(c, a, b),
                         out);
}

bool osc_compute_power(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    enum { LARGEST_EXPONENT = 32 };
    int64_t whole;
    if (!is_number(b) && !osc_size_is_fixed(c->sizes, b.size, &whole))
        return false;
    double exponent = is_number(b) ? b.number : (double)whole;
    if (is_number(a) && exponent == 3) { /* ONNX Runtime multiplies twice. */
        double square = a.number * a.number;
        return osc_round_to_type(osc_input(c, 0)->type, &square) &&
               give_number(square * a.number, out);
    }
    if (is_number(a))
        return give_number(pow(a.number, exponent), out);
    if (has_floats(c) || !(exponent >= 0 && exponent <= LARGEST_EXPONENT) ||
        exponent != floor(exponent))
        return false;
    osc_size power = OSC_SIZE_ONE;
    for (int i = 0; i < (int)exponent; i++)
        power = osc_size_multiply(c->sizes, power, a.size);
    /* With an exponent that is a float, the result may pass through that type. */
    osc_dtype through = is_number(b) ? osc_input(c, 1)->type : OSC_FLOAT64;
    return osc_type_holds(c, through, power) && give_fraction(c, power, 1, a.is_length, out);
}

bool osc_compute_min(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    if (is_number(a) && is_number(b))
        return !isunordered(a.number, b.number) && give_number(OSC_MIN(a.number, b.number), out);
    return osc_common_denominator(c, &a, &b) &&
           give_fraction(c, osc_size_min(c->sizes, a.size, b.size), a.denominator,
                         are_lengths(c, a, b), out);
}

bool osc_compute_max(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    if (is_number(a) && is_number(b))
        return !isunordered(a.number, b.number) && give_number(OSC_MAX(a.number, b.number), out);
    if (!osc_common_denominator(c, &a, &b))
        return false;
    osc_size larger = a.is_length && osc_size_at_most(c->sizes, b.size, OSC_SIZE_ZERO)
                          ? a.size
                          : osc_size_max(c->sizes, a.size, b.size);
    return give_fraction(c, larger, a.denominator, a.is_length || b.is_length, out);
}

static osc_element zero_like(osc_element element)
{
    return is_number(element) ? (osc_element){.number = 0} : osc_integer_element(OSC_SIZE_ZERO);
}

bool osc_compute_relu(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    (void)b;
    return osc_compute_max(c, a, zero_like(a), out);
}

bool osc_compute_negate(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    (void)b;
    return is_number(a) ? give_number(-a.number, out)
                        : osc_compute_subtract(c, zero_like(a), a, out);
}

bool osc_compute_abs(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    if (is_number(a))
        return give_number(fabs(a.number), out);
    if (osc_is_never_negative(c, a))
        return give_fraction(c, a.size, a.denominator, true, out);
    return !osc_size_is(c->sizes, a.size, INT64_MIN) && osc_compute_negate(c, a, b, &b) &&
           osc_compute_max(c, a, b, out);
}

bool osc_compute_sqrt(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    (void)c, (void)b;
    return is_number(a) && give_number(sqrt(a.number), out);
}

bool osc_compute_reciprocal(const osc_rule_context *c, osc_element a, osc_element b,
                            osc_element *out)
{
    (void)b;
    return is_number(a) && osc_compute_divide(c, (osc_element){.number = 1}, a, out);
}

bool osc_compute_round(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    (void)b;
    if (is_number(a))
        return give_number(nearbyint(a.number), out);
    return a.denominator == 1 && give_fraction(c, a.size, 1, a.is_length, out);
}

/* Rounding a quotient of numbers that a type holds exactly never reaches the next whole number. */
static bool round_fraction(const osc_rule_context *c, osc_element a, int64_t offset,
                           osc_element *out)
{
    osc_size whole = osc_size_divide(c->sizes, osc_size_affine(c->sizes, a.size, 1, offset),
                                     osc_size_of(c->sizes, a.denominator));
    return give_fraction(c, whole, 1, a.is_length, out);
}

bool osc_compute_floor(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    (void)b;
    return is_number(a) ? give_number(floor(a.number), out) : round_fraction(c, a, 0, out);
}

bool osc_compute_ceil(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    (void)b;
    return is_number(a) ? give_number(ceil(a.number), out)
                        : round_fraction(c, a, a.denominator - 1, out);
}

bool osc_compute_less(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    if (is_number(a) && is_number(b))
        return give_truth(a.number < b.number, out);
    if (!osc_common_denominator(c, &a, &b))
        return false;
    int64_t x, y;
    bool a_is_fixed = osc_size_is_fixed(c->sizes, a.size, &x);
    bool b_is_fixed = osc_size_is_fixed(c->sizes, b.size, &y);
    if (a_is_fixed && b_is_fixed)
        return give_truth(x < y, out);
    if ((a.is_length && b_is_fixed && y <= 0) || (b.is_length && a_is_fixed && x < 0))
        return give_truth(a_is_fixed, out);
    osc_size gap =
        osc_size_max(c->sizes, osc_size_subtract(c->sizes, b.size, a.size), OSC_SIZE_ZERO);
    return give_fraction(c, osc_size_min(c->sizes, gap, OSC_SIZE_ONE), 1, false, out);
}

bool osc_compute_greater(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    return osc_compute_less(c, b, a, out);
}

bool osc_compute_not(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    (void)b;
    return !is_number(a) &&
           give_fraction(c, osc_size_affine(c->sizes, a.size, -1, 1), 1, false, out);
}

bool osc_compute_less_or_equal(const osc_rule_context *c, osc_element a, osc_element b,
                               osc_element *out)
{
    if (is_number(a) && is_number(b))
        return give_truth(a.number <= b.number, out);
    return osc_compute_less(c, b, a, out) && osc_compute_not(c, *out, b, out);
}

bool osc_compute_greater_or_equal(const osc_rule_context *c, osc_element a, osc_element b,
                                  osc_element *out)
{
    return osc_compute_less_or_equal(c, b, a, out);
}

bool osc_compute_equal(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    osc_element at_most, at_least;
    return osc_compute_less_or_equal(c, a, b, &at_most) &&
           osc_compute_less_or_equal(c, b, a, &at_least) &&
           osc_compute_min(c, at_most, at_least, out);
}

bool osc_compute_xor(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    return osc_compute_equal(c, a, b, out) && osc_compute_not(c, *out, b, out);
}

bool osc_compute_sign(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    osc_element is_positive;
    return !(is_number(a) && isnan(a.number)) &&
           osc_compute_less(c, zero_like(a), a, &is_positive) &&
           osc_compute_less(c, a, zero_like(a), &b) && osc_compute_subtract(c, is_positive, b, out);
}

bool osc_compute_cast(const osc_rule_context *c, osc_element a, osc_element b, osc_element *out)
{
    osc_dtype to = osc_output(c, 0)->type;
    int64_t whole;
    if (to == osc_input(c, 0)->type) {
        *out = a;
        return true;
    }
    if (to == OSC_BOOL)
        return osc_compute_xor(c, a, zero_like(a), out);
    if (!osc_dtype_is_float(to) && is_number(a)) {
        /* A number that is out of range gives different results on different processors. */
        return fabs(a.number) < 0x1p63 &&
               give_fraction(c, osc_size_of(c->sizes, (int64_t)a.number), 1, false, out) &&
               osc_type_holds(c, to, out->size);
    }
    if (!osc_dtype_is_float(to))
        return (a.denominator == 1 || osc_is_never_negative(c, a)) &&
               osc_compute_floor(c, a, b, out);
    if (is_number(a))
        return give_number(a.number, out);
    if (osc_size_is_fixed(c->sizes, a.size, &whole))
        return give_number(to == OSC_FLOAT32 ? (double)(float)whole : (double)whole, out);
    *out = a;
    return make_exact_fraction(c, out);
}
