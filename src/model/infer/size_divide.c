/* Divides sizes: exactly where that is possible, and otherwise with an atom for what is left. */
#include "model/infer/size_table.h"

#include <math.h>

static int64_t floor_divide(int64_t a, int64_t positive)
{
    return a / positive - (a % positive < 0);
}

static int64_t floor_remainder(int64_t a, int64_t positive)
{
    return a % positive + (a % positive < 0 ? positive : 0);
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* False if the term lacks an atom of the divisor. The coefficient is left as it is. */
static bool remove_atoms(osc_monomial *term, const osc_monomial *divisor)
{
    osc_monomial rest = {.coefficient = term->coefficient};
    uint32_t found = 0;
    for (uint32_t i = 0; i < term->atom_count; i++) {
        if (found < divisor->atom_count && term->atoms[i] == divisor->atoms[found])
            found++;
        else
            rest.atoms[rest.atom_count++] = term->atoms[i];
    }
    *term = rest;
    return found == divisor->atom_count;
}

bool osc_size_divide_exactly(osc_sizes *sizes, osc_size a, osc_size b, osc_size *quotient)
{
    if (b == OSC_SIZE_ZERO)
        return false;
    const osc_monomial *leading = osc_size_entry_of(sizes, b).terms;
    osc_polynomial rest = {0}, result = {0};
    osc_polynomial_add_product(&rest, sizes, (osc_monomial){.coefficient = 1}, a);
    while (rest.count) {
        osc_monomial term = rest.terms[0];
        if (term.coefficient == INT64_MIN || term.coefficient % leading->coefficient ||
            !remove_atoms(&term, leading))
            return false;
        term.coefficient /= leading->coefficient;
        osc_polynomial_add(&result, term);
        term.coefficient = -term.coefficient;
        osc_polynomial_add_product(&rest, sizes, term, b);
        if (rest.overflowed || result.overflowed)
            return false;
    }
    *quotient = osc_size_of_polynomial(sizes, &result);
    return true;
}

static osc_size division_atom(osc_sizes *sizes, osc_size a, osc_size b)
{
    osc_bounds x = osc_size_bounds(sizes, a), y = osc_size_bounds(sizes, b);
    osc_bounds bounds = {.low = -INFINITY, .high = INFINITY};
    if (y.low == y.high && y.low > 0)
        bounds = (osc_bounds){.low = floor(x.low / y.low), .high = floor(x.high / y.low)};
    else if (x.low >= 0 && y.low >= 0)
        bounds = (osc_bounds){.low = 0, .high = x.high};
    osc_atom atom = {.kind = OSC_ATOM_DIVIDE, .operand_count = 2, .operands = {a, b}};
    return osc_size_of_atom(sizes, atom, bounds);
}

/* Each coefficient of `rest` is at least 0 and below the divisor. */
static osc_size divide_remainder(osc_sizes *sizes, osc_polynomial *rest, int64_t divisor)
{
    if (!rest->count || !rest->terms[0].atom_count)
        return OSC_SIZE_ZERO;
    int64_t common = divisor;
    for (uint32_t t = 0; t < rest->count && rest->terms[t].atom_count; t++)
        common = common_divisor(common, rest->terms[t].coefficient);
    osc_polynomial reduced = {0};
    for (uint32_t t = 0; t < rest->count; t++) {
        rest->terms[t].coefficient /= common;
        osc_polynomial_add(&reduced, rest->terms[t]);
    }
    osc_size dividend = osc_size_of_polynomial(sizes, &reduced);
    osc_size by = osc_size_of(sizes, divisor / common);

    /* floor((floor(n / k) + c) / d) is floor((n + c * k) / (k * d)). */
    const osc_monomial *first = &reduced.terms[0];
    const osc_atom *inner = osc_size_atom(sizes, first->atoms[0]);
    int64_t k, offset, product;
    if (first->atom_count == 1 && inner && inner->kind == OSC_ATOM_DIVIDE &&
        osc_size_is_fixed(sizes, inner->operands[1], &k) && k > 0 &&
        osc_size_is_fixed(sizes, osc_size_subtract(sizes, dividend, first->atoms[0]), &offset) &&
        !__builtin_mul_overflow(k, divisor / common, &product) && product < INT32_MAX)
        return osc_size_divide(sizes, osc_size_affine(sizes, inner->operands[0], 1, offset * k),
                               osc_size_of(sizes, product));
    return division_atom(sizes, dividend, by);
}

static osc_size divide_by_number(osc_sizes *sizes, osc_size a, int64_t divisor)
{
    osc_size_entry entry = osc_size_entry_of(sizes, a);
    osc_polynomial whole = {0}, rest = {0};
    for (uint32_t t = 0; t < entry.term_count; t++) {
        osc_monomial term = entry.terms[t];
        term.coefficient = floor_divide(entry.terms[t].coefficient, divisor);
        osc_polynomial_add(&whole, term);
        term.coefficient = floor_remainder(entry.terms[t].coefficient, divisor);
        osc_polynomial_add(&rest, term);
    }
    osc_size fraction = divide_remainder(sizes, &rest, divisor);
    return osc_size_add(sizes, osc_size_of_polynomial(sizes, &whole), fraction);
}

osc_size osc_size_divide(osc_sizes *sizes, osc_size a, osc_size b)
{
    int64_t divisor;
    osc_size quotient;
    if (b == OSC_SIZE_ZERO)
        return osc_size_new_integer(sizes, OSC_ATOM_UNKNOWN);
    if (osc_size_is_fixed(sizes, b, &divisor) && divisor > 0)
        return divide_by_number(sizes, a, divisor);
    if (osc_size_divide_exactly(sizes, a, b, &quotient))
        return quotient;
    /* batch * length / (batch * 2) is length / 2. */
    osc_size_entry entry = osc_size_entry_of(sizes, b);
    osc_polynomial atoms = {.count = 1, .terms = {entry.terms[0]}};
    atoms.terms[0].coefficient = 1;
    if (entry.term_count == 1 && entry.terms[0].coefficient > 0 &&
        osc_size_divide_exactly(sizes, a, osc_size_of_polynomial(sizes, &atoms), &quotient))
        return divide_by_number(sizes, quotient, entry.terms[0].coefficient);
    return division_atom(sizes, a, b);
}
