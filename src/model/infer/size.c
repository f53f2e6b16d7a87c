/* The table of sizes, and the sums and products of polynomials. */
#include "model/infer/size_table.h"

#include <assert.h>
#include <math.h>

static_assert(sizeof(osc_atom) % sizeof(osc_monomial) != 0,
              "the length of a key tells an atom from a polynomial");

/* With a larger coefficient, ordinary sizes could make a model's own int64 arithmetic wrap around,
 * and comparisons would no longer follow from the polynomial. */
static const int64_t LARGEST_COEFFICIENT = INT64_C(1) << 36;

static const double USUAL_LENGTH = 64;

/* Widens bounds so that they stay whole numbers which a double adds without rounding. */
static osc_bounds widen(double low, double high)
{
    const double limit = 0x1p52;
    return (osc_bounds){.low = low < -limit ? -INFINITY : fmin(low, limit),
                        .high = high > limit ? INFINITY : fmax(high, -limit)};
}

static double times(double a, double b)
{
    return a == 0 || b == 0 ? 0 : a * b;
}

static osc_bounds multiply_bounds(osc_bounds a, osc_bounds b)
{
    double p = times(a.low, b.low), q = times(a.low, b.high);
    double r = times(a.high, b.low), s = times(a.high, b.high);
    return widen(fmin(fmin(p, q), fmin(r, s)), fmax(fmax(p, q), fmax(r, s)));
}

static void inherit(osc_size_entry *entry, const osc_size_entry *part)
{
    entry->newest_free = OSC_MAX(entry->newest_free, part->newest_free);
    entry->kinds |= part->kinds;
}

static osc_size_entry describe_polynomial(const osc_sizes *sizes, const osc_monomial *terms,
                                          uint32_t count)
{
    osc_size_entry entry = {.terms = terms, .term_count = count};
    for (uint32_t t = 0; t < count; t++) {
        double coefficient = (double)terms[t].coefficient, usual = fabs(coefficient);
        osc_bounds bounds = widen(coefficient, coefficient);
        for (uint32_t a = 0; a < terms[t].atom_count; a++) {
            const osc_size_entry *atom = &sizes->entries.at[terms[t].atoms[a]];
            bounds = multiply_bounds(bounds, atom->bounds);
            usual = times(usual, atom->usual);
            inherit(&entry, atom);
        }
        entry.bounds = widen(entry.bounds.low + bounds.low, entry.bounds.high + bounds.high);
        entry.usual += usual;
    }
    return entry;
}

/* The id of a key. If it is the number of entries, the caller adds one, for which there is room. */
static osc_size find_or_add(osc_sizes *sizes, osc_str key)
{
    if (sizes->arena->failed || !OSC_RESERVE(sizes->arena, sizes->entries, 1))
        return OSC_SIZE_ZERO;
    osc_size id = osc_intern_add(&sizes->keys, key);
    return id == OSC_NONE ? OSC_SIZE_ZERO : id;
}

static osc_size intern_terms(osc_sizes *sizes, const osc_monomial *terms, uint32_t count)
{
    osc_size id = find_or_add(sizes, (osc_str){(const char *)terms, count * sizeof *terms});
    if (id == sizes->entries.len && !sizes->arena->failed) {
        const void *stored = sizes->keys.keys.at[id].at;
        sizes->entries.at[sizes->entries.len++] = describe_polynomial(sizes, stored, count);
    }
    return id < sizes->entries.len ? id : OSC_SIZE_ZERO;
}

osc_sizes *osc_sizes_new(osc_arena *arena)
{
    osc_sizes *sizes = OSC_NEW(arena, osc_sizes, 1);
    if (!sizes)
        return NULL;
    sizes->arena = sizes->keys.arena = arena;
    const osc_monomial one = {.coefficient = 1};
    intern_terms(sizes, &one, 0);
    intern_terms(sizes, &one, 1);
    return arena->failed ? NULL : sizes;
}

osc_size osc_size_of(osc_sizes *sizes, int64_t number)
{
    if (number == 0 || number == 1)
        return number ? OSC_SIZE_ONE : OSC_SIZE_ZERO;
    return intern_terms(sizes, &(osc_monomial){.coefficient = number}, 1);
}

osc_size osc_size_of_atom(osc_sizes *sizes, osc_atom atom, osc_bounds bounds)
{
    if (bounds.low == bounds.high && fabs(bounds.low) < 0x1p52)
        return osc_size_of(sizes, (int64_t)bounds.low);
    osc_size id = find_or_add(sizes, OSC_KEY(atom));
    if (id < sizes->entries.len)
        return id;
    osc_monomial *term = OSC_NEW(sizes->arena, osc_monomial, 1);
    if (!term)
        return OSC_SIZE_ZERO;
    *term = (osc_monomial){.coefficient = 1, .atom_count = 1, .atoms = {id}};
    osc_size_entry entry = {.terms = term,
                            .term_count = 1,
                            .atom = (const void *)sizes->keys.keys.at[id].at,
                            .bounds = widen(bounds.low, bounds.high),
                            .kinds = 1U << atom.kind};
    if (!atom.operand_count) {
        entry.newest_free = id;
        entry.usual = bounds.low < 0 ? INFINITY : USUAL_LENGTH;
    }
    for (uint32_t i = 0; i < atom.operand_count; i++) {
        inherit(&entry, &sizes->entries.at[atom.operands[i]]);
        entry.usual = fmax(entry.usual, sizes->entries.at[atom.operands[i]].usual);
    }
    entry.usual = fmin(entry.usual, fmax(-entry.bounds.low, entry.bounds.high));
    sizes->entries.at[sizes->entries.len++] = entry;
    return id;
}

static osc_size new_atom(osc_sizes *sizes, osc_atom atom, osc_bounds bounds)
{
    atom.operands[0] = (osc_size)sizes->entries.len; /* makes the key unique */
    return osc_size_of_atom(sizes, atom, bounds);
}

osc_size osc_size_new_input_axis(osc_sizes *sizes, uint32_t value, uint32_t axis, const char *name)
{
    osc_atom atom = {.kind = OSC_ATOM_INPUT_AXIS, .value = value, .axis = axis};
    osc_size size = new_atom(sizes, atom, (osc_bounds){.high = INFINITY});
    sizes->entries.at[size].name = name;
    return size;
}

osc_size osc_size_new_length(osc_sizes *sizes, osc_atom_kind kind)
{
    return osc_size_new_within(sizes, kind, (osc_bounds){.high = INFINITY});
}

osc_size osc_size_new_integer(osc_sizes *sizes, osc_atom_kind kind)
{
    return osc_size_new_within(sizes, kind, (osc_bounds){.low = -INFINITY, .high = INFINITY});
}

osc_size osc_size_new_within(osc_sizes *sizes, osc_atom_kind kind, osc_bounds bounds)
{
    return new_atom(sizes, (osc_atom){.kind = kind}, bounds);
}

void osc_size_note_length(osc_sizes *sizes, osc_size size)
{
    osc_size_entry *entry = &sizes->entries.at[size];
    if (entry->atom && isinf(entry->usual))
        entry->usual = USUAL_LENGTH;
}

/* Graded lexicographic order, which long division needs: multiplying two terms by a third keeps it.
 */
static int compare_terms(const osc_monomial *a, const osc_monomial *b)
{
    if (a->atom_count != b->atom_count)
        return a->atom_count > b->atom_count ? -1 : 1;
    for (uint32_t i = 0; i < a->atom_count; i++)
        if (a->atoms[i] != b->atoms[i])
            return a->atoms[i] < b->atoms[i] ? -1 : 1;
    return 0;
}

void osc_polynomial_add(osc_polynomial *sum, osc_monomial term)
{
    if (!term.coefficient)
        return;
    uint32_t at = 0;
    while (at < sum->count && compare_terms(&sum->terms[at], &term) < 0)
        at++;
    osc_monomial *place = &sum->terms[at];
    if (at < sum->count && compare_terms(place, &term) == 0) {
        sum->overflowed |=
            __builtin_add_overflow(place->coefficient, term.coefficient, &place->coefficient);
        if (!place->coefficient)
            memmove(place, place + 1, (--sum->count - at) * sizeof term);
    } else if (sum->count == OSC_MOST_TERMS) {
        sum->overflowed = true;
    } else {
        memmove(place + 1, place, (sum->count++ - at) * sizeof term);
        *place = term;
    }
}

void osc_polynomial_add_product(osc_polynomial *sum, const osc_sizes *sizes, osc_monomial factor,
                                osc_size size)
{
    const osc_size_entry *entry = &sizes->entries.at[size];
    for (uint32_t t = 0; t < entry->term_count && !sum->overflowed; t++) {
        const osc_monomial *term = &entry->terms[t];
        osc_monomial product = {.atom_count = factor.atom_count + term->atom_count};
        if (product.atom_count > OSC_MOST_FACTORS ||
            __builtin_mul_overflow(factor.coefficient, term->coefficient, &product.coefficient)) {
            sum->overflowed = true;
            return;
        }
        for (uint32_t i = 0, j = 0; i + j < product.atom_count;) {
            bool from_factor = j == term->atom_count ||
                               (i < factor.atom_count && factor.atoms[i] < term->atoms[j]);
            product.atoms[i + j] = from_factor ? factor.atoms[i] : term->atoms[j];
            i += from_factor;
            j += !from_factor;
        }
        osc_polynomial_add(sum, product);
    }
}

osc_size osc_size_of_polynomial(osc_sizes *sizes, const osc_polynomial *polynomial)
{
    const osc_monomial *terms = polynomial->terms;
    bool is_too_large = polynomial->overflowed;
    for (uint32_t t = 0; t < polynomial->count && terms[0].atom_count; t++)
        is_too_large |= terms[t].coefficient > LARGEST_COEFFICIENT ||
                        terms[t].coefficient < -LARGEST_COEFFICIENT;
    if (is_too_large)
        return osc_size_new_integer(sizes, OSC_ATOM_UNKNOWN);
    if (polynomial->count == 1 && terms[0].coefficient == 1 && terms[0].atom_count == 1)
        return terms[0].atoms[0];
    return intern_terms(sizes, terms, polynomial->count);
}

static osc_size add_multiple(osc_sizes *sizes, osc_size a, int64_t factor, osc_size b)
{
    osc_polynomial sum = {0};
    osc_polynomial_add_product(&sum, sizes, (osc_monomial){.coefficient = 1}, a);
    osc_polynomial_add_product(&sum, sizes, (osc_monomial){.coefficient = factor}, b);
    return osc_size_of_polynomial(sizes, &sum);
}

osc_size osc_size_add(osc_sizes *sizes, osc_size a, osc_size b)
{
    return add_multiple(sizes, a, 1, b);
}

osc_size osc_size_subtract(osc_sizes *sizes, osc_size a, osc_size b)
{
    return add_multiple(sizes, a, -1, b);
}

osc_size osc_size_affine(osc_sizes *sizes, osc_size size, int64_t factor, int64_t offset)
{
    return add_multiple(sizes, osc_size_of(sizes, offset), factor, size);
}

osc_size osc_size_multiply(osc_sizes *sizes, osc_size a, osc_size b)
{
    if (a == OSC_SIZE_ONE || b == OSC_SIZE_ONE)
        return a == OSC_SIZE_ONE ? b : a;
    osc_polynomial product = {0};
    const osc_size_entry *entry = &sizes->entries.at[a];
    for (uint32_t t = 0; t < entry->term_count; t++)
        osc_polynomial_add_product(&product, sizes, entry->terms[t], b);
    return osc_size_of_polynomial(sizes, &product);
}

bool osc_size_is_fixed(const osc_sizes *sizes, osc_size size, int64_t *number)
{
    const osc_size_entry *entry = &sizes->entries.at[size];
    if (entry->term_count && entry->terms[0].atom_count)
        return false;
    *number = entry->term_count ? entry->terms[0].coefficient : 0;
    return true;
}

bool osc_size_is(const osc_sizes *sizes, osc_size size, int64_t number)
{
    int64_t fixed;
    return osc_size_is_fixed(sizes, size, &fixed) && fixed == number;
}

size_t osc_size_term_count(const osc_sizes *sizes, osc_size size)
{
    return sizes->entries.at[size].term_count;
}

osc_size_term osc_size_term_at(const osc_sizes *sizes, osc_size size, size_t index)
{
    const osc_monomial *term = &sizes->entries.at[size].terms[index];
    return (osc_size_term){
        .coefficient = term->coefficient, .atom_count = term->atom_count, .atoms = term->atoms};
}

const osc_atom *osc_size_atom(const osc_sizes *sizes, osc_size size)
{
    return sizes->entries.at[size].atom;
}

bool osc_size_involves(const osc_sizes *sizes, osc_size size, osc_atom_kind kind)
{
    return sizes->entries.at[size].kinds >> kind & 1;
}
