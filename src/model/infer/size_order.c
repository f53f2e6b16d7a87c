/* Compares sizes, and makes the atoms that choose among their operands. */
#include "model/infer/size_table.h"

#include <math.h>

/* How many cases one comparison may look at. */
enum { MOST_CASES = 24 };

static bool is_never_negative(osc_sizes *sizes, osc_size size, int *cases_left);

/* The atom of a term that is a multiple of one atom with operands, or NULL. */
static const osc_atom *lone_operation(const osc_sizes *sizes, const osc_monomial *term)
{
    const osc_atom *atom = term->atom_count == 1 ? osc_size_atom(sizes, term->atoms[0]) : NULL;
    return atom && atom->operand_count ? atom : NULL;
}

/* `size * scale`, but with the coefficient of one term times `replacement` in that term's place. */
static osc_size replace_term(osc_sizes *sizes, osc_size size, int64_t scale, osc_monomial term,
                             osc_size replacement)
{
    osc_polynomial sum = {0};
    osc_polynomial_add_product(&sum, sizes, (osc_monomial){.coefficient = scale}, size);
    osc_monomial factor = {.coefficient = term.coefficient};
    term.coefficient = -term.coefficient;
    osc_polynomial_add_product(&sum, sizes, term, osc_size_of(sizes, scale));
    osc_polynomial_add_product(&sum, sizes, factor, replacement);
    return osc_size_of_polynomial(sizes, &sum);
}

/* Whether each operand of the atom gives a lower bound of the term, so that one case is enough. */
static bool any_operand_bounds(const osc_atom *atom, const osc_monomial *term)
{
    return atom->kind == (term->coefficient > 0 ? OSC_ATOM_MAX : OSC_ATOM_MIN);
}

static bool prove_by_cases(osc_sizes *sizes, osc_size size, const osc_monomial *term,
                           int *cases_left)
{
    const osc_atom *atom = lone_operation(sizes, term);
    if (atom->kind == OSC_ATOM_DIVIDE) {
        /* d * floor(n / d) lies between n - d + 1 and n. */
        int64_t divisor;
        if (!osc_size_is_fixed(sizes, atom->operands[1], &divisor) || divisor <= 0)
            return false;
        osc_size bound =
            osc_size_affine(sizes, atom->operands[0], 1, term->coefficient > 0 ? 1 - divisor : 0);
        osc_size scaled = replace_term(sizes, size, divisor, *term, bound);
        return is_never_negative(sizes, osc_size_affine(sizes, scaled, 1, divisor - 1), cases_left);
    }
    bool one_is_enough = any_operand_bounds(atom, term);
    for (uint32_t i = 0; i < atom->operand_count; i++) {
        osc_size replaced = replace_term(sizes, size, 1, *term, atom->operands[i]);
        if (is_never_negative(sizes, replaced, cases_left) == one_is_enough)
            return one_is_enough;
    }
    return !one_is_enough;
}

static bool is_never_negative(osc_sizes *sizes, osc_size size, int *cases_left)
{
    osc_size_entry entry = osc_size_entry_of(sizes, size);
    if (entry.bounds.low >= 0 || entry.bounds.high < 0)
        return entry.bounds.low >= 0;
    /* Atoms that need every case go first: the others can then choose anew in each case. */
    for (int one_is_enough = 0; one_is_enough < 2; one_is_enough++) {
        for (uint32_t t = entry.term_count; t-- > 0;) {
            const osc_atom *atom = lone_operation(sizes, &entry.terms[t]);
            if (!atom || any_operand_bounds(atom, &entry.terms[t]) != one_is_enough)
                continue;
            if (--*cases_left < 0)
                return false;
            if (prove_by_cases(sizes, size, &entry.terms[t], cases_left))
                return true;
        }
    }
    return false;
}

bool osc_size_at_most(osc_sizes *sizes, osc_size a, osc_size b)
{
    int64_t first, second;
    if (osc_size_is_fixed(sizes, a, &first) && osc_size_is_fixed(sizes, b, &second))
        return first <= second;
    if (a == b || osc_size_is(sizes, a, INT64_MIN) || osc_size_is(sizes, b, INT64_MAX))
        return true;
    if (osc_size_bounds(sizes, a).high <= osc_size_bounds(sizes, b).low)
        return true;
    int cases_left = MOST_CASES;
    return is_never_negative(sizes, osc_size_subtract(sizes, b, a), &cases_left);
}

bool osc_size_at_least(osc_sizes *sizes, osc_size size, int64_t least)
{
    return osc_size_bounds(sizes, size).low > (double)least ||
           osc_size_at_most(sizes, osc_size_of(sizes, least), size);
}

bool osc_size_differs(osc_sizes *sizes, osc_size a, osc_size b)
{
    int64_t first, second;
    if (a == b || (osc_size_is_fixed(sizes, a, &first) && osc_size_is_fixed(sizes, b, &second)))
        return a != b;
    return osc_size_at_least(sizes, osc_size_subtract(sizes, a, b), 1) ||
           osc_size_at_least(sizes, osc_size_subtract(sizes, b, a), 1);
}

/* Whether it is proved that `b` is 0 in every run in which `a` is. */
static bool zero_implies_zero(osc_sizes *sizes, osc_size a, osc_size b)
{
    osc_size quotient;
    osc_size_entry entry = osc_size_entry_of(sizes, a);
    if (a == b || b == OSC_SIZE_ZERO || osc_size_differs(sizes, a, OSC_SIZE_ZERO))
        return true;
    if (entry.term_count == 1) {
        osc_polynomial atoms = {.count = 1, .terms = {entry.terms[0]}};
        atoms.terms[0].coefficient = 1;
        a = osc_size_of_polynomial(sizes, &atoms);
    }
    if (osc_size_divide_exactly(sizes, b, a, &quotient))
        return true;
    /* Sizes that broadcast with 0 give 0. */
    const osc_atom *atom = osc_size_atom(sizes, b);
    for (uint32_t i = 0; atom && atom->kind == OSC_ATOM_BROADCAST && i < atom->operand_count; i++)
        if (atom->operands[i] == a)
            return true;
    return false;
}

static osc_size extreme(osc_sizes *sizes, osc_atom_kind kind, osc_size a, osc_size b)
{
    bool is_min = kind == OSC_ATOM_MIN;
    if (osc_size_at_most(sizes, a, b))
        return is_min ? a : b;
    if (osc_size_at_most(sizes, b, a))
        return is_min ? b : a;
    double (*pick)(double, double) = is_min ? fmin : fmax;
    osc_bounds x = osc_size_bounds(sizes, a), y = osc_size_bounds(sizes, b);
    osc_atom atom = {.kind = kind, .operand_count = 2, .operands = {OSC_MIN(a, b), OSC_MAX(a, b)}};
    return osc_size_of_atom(sizes, atom,
                            (osc_bounds){.low = pick(x.low, y.low), .high = pick(x.high, y.high)});
}

osc_size osc_size_min(osc_sizes *sizes, osc_size a, osc_size b)
{
    return extreme(sizes, OSC_ATOM_MIN, a, b);
}

osc_size osc_size_max(osc_sizes *sizes, osc_size a, osc_size b)
{
    return extreme(sizes, OSC_ATOM_MAX, a, b);
}

osc_size osc_size_unless_zero(osc_sizes *sizes, osc_size a, osc_size otherwise)
{
    if (a == OSC_SIZE_ZERO)
        return otherwise;
    if (zero_implies_zero(sizes, a, otherwise))
        return a;
    osc_atom atom = {.kind = OSC_ATOM_UNLESS_ZERO, .operand_count = 2, .operands = {a, otherwise}};
    osc_bounds x = osc_size_bounds(sizes, a), y = osc_size_bounds(sizes, otherwise);
    return osc_size_of_atom(sizes, atom,
                            (osc_bounds){.low = y.low >= 1, .high = fmax(x.high, y.high)});
}

/* Whether `b` is 1 whenever `a` is. They then broadcast to `a`, if they do at all. */
static bool absorbs(osc_sizes *sizes, osc_size a, osc_size b)
{
    const osc_atom *atom = osc_size_atom(sizes, b);
    if (!atom || atom->operand_count != 2 || (atom->operands[0] != a && atom->operands[1] != a))
        return false;
    osc_size other = atom->operands[atom->operands[0] == a];
    return (atom->kind == OSC_ATOM_UNLESS_ZERO && atom->operands[0] == a) ||
           (atom->kind == OSC_ATOM_MIN && osc_size_at_least(sizes, other, 1)) ||
           (atom->kind == OSC_ATOM_MAX && osc_size_at_most(sizes, other, OSC_SIZE_ONE));
}

/* Adds to the operands of a broadcast, which stay in rising order. False if there is no room. */
static bool add_operand(osc_sizes *sizes, osc_atom *set, osc_size size)
{
    const osc_atom *atom = osc_size_atom(sizes, size);
    if (atom && atom->kind == OSC_ATOM_BROADCAST) {
        for (uint32_t i = 0; i < atom->operand_count; i++)
            if (!add_operand(sizes, set, atom->operands[i]))
                return false;
        return true;
    }
    osc_atom kept = {.kind = OSC_ATOM_BROADCAST};
    for (uint32_t i = 0; i < set->operand_count; i++) {
        if (set->operands[i] == size || absorbs(sizes, set->operands[i], size))
            return true;
        if (!absorbs(sizes, size, set->operands[i]))
            kept.operands[kept.operand_count++] = set->operands[i];
    }
    if (kept.operand_count == OSC_MOST_ATOM_OPERANDS)
        return false;
    uint32_t at = kept.operand_count++;
    for (; at > 0 && kept.operands[at - 1] > size; at--)
        kept.operands[at] = kept.operands[at - 1];
    kept.operands[at] = size;
    *set = kept;
    return true;
}

osc_size osc_size_broadcast(osc_sizes *sizes, osc_size a, osc_size b)
{
    int64_t number;
    if (a == b || a == OSC_SIZE_ONE || b == OSC_SIZE_ONE)
        return a == OSC_SIZE_ONE ? b : a;
    if (osc_size_is_fixed(sizes, a, &number))
        return a;
    if (osc_size_is_fixed(sizes, b, &number))
        return b;
    if (absorbs(sizes, a, b) || absorbs(sizes, b, a))
        return OSC_MIN(a, b); /* an atom is newer than its operands */
    bool a_decides = osc_size_differs(sizes, a, OSC_SIZE_ONE);
    bool b_decides = osc_size_differs(sizes, b, OSC_SIZE_ONE);
    if (a_decides || b_decides)
        return a_decides && b_decides ? OSC_MIN(a, b) : a_decides ? a : b;

    osc_atom set = {.kind = OSC_ATOM_BROADCAST};
    if (!add_operand(sizes, &set, a) || !add_operand(sizes, &set, b))
        return osc_size_new_length(sizes, OSC_ATOM_UNKNOWN);
    if (set.operand_count == 1)
        return set.operands[0];
    osc_bounds bounds = {.low = 1, .high = 1};
    for (uint32_t i = 0; i < set.operand_count; i++) {
        osc_bounds operand = osc_size_bounds(sizes, set.operands[i]);
        bounds.low = operand.low >= 1 ? bounds.low : 0;
        bounds.high = fmax(bounds.high, operand.high);
    }
    return osc_size_of_atom(sizes, set, bounds);
}

static osc_size given_bound(osc_sizes *sizes, osc_size size, osc_size bounded, osc_size limit,
                            int depth)
{
    const osc_atom *atom = osc_size_atom(sizes, size);
    if (!depth || (atom && atom->kind != OSC_ATOM_MIN && atom->kind != OSC_ATOM_MAX))
        return size;
    if (atom) {
        osc_size a = given_bound(sizes, atom->operands[0], bounded, limit, depth - 1);
        osc_size b = given_bound(sizes, atom->operands[1], bounded, limit, depth - 1);
        osc_size other = a == limit ? b : a;
        if (atom->kind == OSC_ATOM_MAX)
            return osc_size_max(sizes, a, b);
        bool is_below = (a == limit || b == limit) && osc_size_at_most(sizes, other, bounded);
        return is_below ? other : osc_size_min(sizes, a, b);
    }
    osc_size sum = OSC_SIZE_ZERO;
    for (size_t i = 0; i < osc_size_term_count(sizes, size); i++) {
        osc_size_term term = osc_size_term_at(sizes, size, i);
        osc_size product = osc_size_of(sizes, term.coefficient);
        for (uint32_t k = 0; k < term.atom_count; k++)
            product = osc_size_multiply(
                sizes, product, given_bound(sizes, term.atoms[k], bounded, limit, depth - 1));
        sum = osc_size_add(sizes, sum, product);
    }
    return sum;
}

osc_size osc_size_given_bound(osc_sizes *sizes, osc_size size, osc_size bounded, osc_size limit)
{
    enum { MOST_DEPTH = 4 };
    return given_bound(sizes, size, bounded, limit, MOST_DEPTH);
}
