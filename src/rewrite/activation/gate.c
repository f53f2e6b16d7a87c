/* Exporters order the arithmetic in every way, so it is evaluated and not compared with a list:
 * what enters the core must be the right polynomial of the gate, and what follows it the right
 * product. */
#include "rewrite/activation/gate.h"

#include "base/constants.h"
#include "rewrite/match/query.h"

#include <float.h>
#include <math.h>

#define ARITHMETIC "Mul Div Add Pow"

enum { TERMS = 4, MAX_DEPTH = 6 };

/* Of the gate, lowest power first. */
typedef struct {
    double coefficients[TERMS];
} polynomial;

static bool add_node(osc_gate_match *m, const osc_node *node)
{
    if (m->node_count == OSC_GATE_MAX_NODES || osc_node_output(node, 0) == OSC_NONE)
        return false;
    m->nodes[m->node_count++] = node;
    return true;
}

static int degree(const polynomial *p)
{
    int power = TERMS - 1;
    while (power > 0 && p->coefficients[power] == 0)
        power--;
    return power;
}

static bool multiply(polynomial *p, polynomial by)
{
    if (degree(p) + degree(&by) >= TERMS)
        return false;
    polynomial product = {{0}};
    for (int i = 0; i < TERMS; i++)
        for (int j = 0; i + j < TERMS; j++)
            product.coefficients[i + j] += p->coefficients[i] * by.coefficients[j];
    *p = product;
    return true;
}

static bool evaluate(const osc_rewrite_context *c, osc_gate_match *m, uint32_t value, int depth,
                     polynomial *out)
{
    double constant = osc_scalar(c, value);
    if (isfinite(constant)) {
        const osc_inferred *known = osc_known(c, value);
        m->constant_rank = OSC_MAX(m->constant_rank, known->rank);
        m->constant_type = m->constant_type == OSC_FLOAT16 ? OSC_FLOAT16 : known->type;
        *out = (polynomial){{constant}};
        return true;
    }
    *out = (polynomial){{0, 1}};
    if (value == m->gate)
        return true;
    const osc_node *node = depth < MAX_DEPTH ? osc_made_by(c, value, ARITHMETIC) : NULL;
    polynomial right;
    if (!node || !add_node(m, node) || !evaluate(c, m, osc_node_input(node, 0), depth + 1, out) ||
        !evaluate(c, m, osc_node_input(node, 1), depth + 1, &right))
        return false;
    if (osc_node_is(node, "Mul"))
        return multiply(out, right);
    if (osc_node_is(node, "Add")) {
        for (int i = 0; i < TERMS; i++)
            out->coefficients[i] += right.coefficients[i];
        return true;
    }
    if (degree(&right) || right.coefficients[0] == 0)
        return false;
    if (osc_node_is(node, "Div"))
        return multiply(out, (polynomial){{1 / right.coefficients[0]}});
    polynomial base = *out;
    return (right.coefficients[0] == 2 || right.coefficients[0] == 3) && multiply(out, base) &&
           (right.coefficients[0] == 2 || multiply(out, base));
}

/* As near as constants of this type, or written with six digits, can come. */
static bool is_near(const osc_gate_match *m, double value, double wanted)
{
    return fabs(value - wanted) <= fabs(wanted) * (m->constant_type == OSC_FLOAT16 ? 1e-3 : 5e-6);
}

static bool is_odd_cubic(const osc_gate_match *m, const polynomial *p, double linear, double cubic)
{
    return p->coefficients[0] == 0 && is_near(m, p->coefficients[1], linear) &&
           p->coefficients[2] == 0 && is_near(m, p->coefficients[3], cubic);
}

/* Follows the core's result f until it is (scale * f + offset) * up, times the gate if asked. */
static bool follow(const osc_rewrite_context *c, osc_gate_match *m, const osc_node *core,
                   double scale, double offset, bool times_gate)
{
    double a = 1, b = 0;
    bool has_factors = false;
    m->up = OSC_NONE;
    if (!add_node(m, core))
        return false;
    for (const osc_node *node = core, *next; (next = osc_only_reader(c, node->outputs[0]));
         node = next) {
        bool is_left = osc_node_input(next, 0) == node->outputs[0];
        uint32_t other = osc_node_input(next, is_left);
        if (!osc_node_is(next, is_left ? "Mul Add Div" : "Mul Add") || other == OSC_NONE)
            return false;
        osc_gate_match with = *m;
        polynomial p;
        int power = evaluate(c, &with, other, 0, &p) ? degree(&p) : -1;
        bool is_product = osc_node_is(next, "Mul");
        if (power == 0 && osc_node_is(next, "Add") && !has_factors) {
            b += p.coefficients[0];
            *m = with;
        } else if ((power == 0 && !osc_node_is(next, "Add")) ||
                   (power == 1 && is_product && times_gate && p.coefficients[0] == 0)) {
            double factor = is_product ? p.coefficients[power] : 1 / p.coefficients[0];
            a *= factor;
            b *= factor;
            times_gate &= power == 0;
            has_factors |= power == 1;
            *m = with;
        } else if (is_product && power < 0 && !m->stands_alone && m->up == OSC_NONE &&
                   !osc_value_constant(c->model, other)) {
            m->up = other;
            has_factors = true;
        } else {
            return false;
        }
        if (!add_node(m, next))
            return false;
        m->out = next->outputs[0];
        if ((m->stands_alone || m->up != OSC_NONE) && !times_gate && is_near(m, a, scale) &&
            is_near(m, b, offset))
            return true;
    }
    return false;
}

void osc_clip_bounds(const osc_rewrite_context *c, const osc_node *clip, double bounds[2])
{
    for (uint32_t i = 0; i < 2; i++) {
        uint32_t input = osc_node_input(clip, 1 + i);
        bounds[i] = input != OSC_NONE
                        ? osc_scalar(c, input)
                        : osc_node_float(clip, i ? "max" : "min", i ? FLT_MAX : -FLT_MAX);
    }
}

/* The core is `height` times a HardSigmoid of the line `p`. */
static bool match_hard(const osc_rewrite_context *c, const osc_node *core, const polynomial *p,
                       osc_gate_match *m)
{
    double bounds[2] = {0, 1}, slope = osc_node_float(core, "alpha", 0.2),
           offset = osc_node_float(core, "beta", 0.5);
    if (osc_node_is(core, "Clip")) {
        osc_clip_bounds(c, core, bounds);
        slope = 1 / bounds[1];
        offset = 0;
    }
    if (degree(p) != 1 || bounds[0] != 0 || !(bounds[1] > 0 && bounds[1] < FLT_MAX))
        return false;
    m->alpha = p->coefficients[1] * slope;
    m->beta = p->coefficients[0] * slope + offset;
    /* With a large beta, alpha * x + beta would cancel where the model's x + constant is exact. */
    enum { LARGEST_BETA = 16 };
    if (!(fabs(m->beta) <= LARGEST_BETA))
        return false;
    osc_gate_match gated = *m;
    if (follow(c, &gated, core, 1 / bounds[1], 0, true)) {
        *m = gated;
        m->activation = OSC_HARD_SWISH;
        return true;
    }
    m->activation = OSC_HARD_SIGMOID;
    return follow(c, m, core, 1 / bounds[1], 0, false);
}

static bool match_spelled_out(const osc_rewrite_context *c, const osc_node *core, osc_gate_match *m)
{
    polynomial p;
    if (!evaluate(c, m, osc_node_input(core, 0), 0, &p))
        return false;
    if (osc_node_is(core, "Clip HardSigmoid"))
        return match_hard(c, core, &p, m);
    if (osc_node_is(core, "Sigmoid")) {
        m->alpha = p.coefficients[1];
        m->activation = m->alpha == 1 ? OSC_SILU : OSC_QUICK_GELU;
        return is_odd_cubic(m, &p, m->alpha, 0) && follow(c, m, core, 1, 0, true);
    }
    m->activation = osc_node_is(core, "Erf") ? OSC_GELU : OSC_GELU_TANH;
    return (m->activation == OSC_GELU
                ? is_odd_cubic(m, &p, OSC_SQRT2 / 2, 0)
                : is_odd_cubic(m, &p, OSC_GELU_SCALE, OSC_GELU_SCALE * OSC_GELU_CUBIC)) &&
           follow(c, m, core, 0.5, 0.5, true);
}

/* The core is the whole activation. */
static bool match_single(const osc_rewrite_context *c, const osc_node *core, osc_gate_match *m)
{
    const osc_attribute *alpha = osc_node_attribute(core, "alpha");
    const osc_attribute *form = osc_node_attribute(core, "approximate");
    if (osc_node_is(core, "Swish com.microsoft:QuickGelu")) {
        m->alpha = alpha ? alpha->number : osc_node_is(core, "Swish") ? 1 : 1.702;
        m->activation = m->alpha == 1 ? OSC_SILU : OSC_QUICK_GELU;
    } else if (osc_node_is(core, "Sigmoid Relu")) {
        m->activation = osc_node_is(core, "Relu") ? OSC_RELU : OSC_SIGMOID;
    } else {
        bool is_tanh = osc_node_is(core, "com.microsoft:FastGelu") ||
                       (form && osc_str_among(form->text, "tanh"));
        m->activation = is_tanh ? OSC_GELU_TANH : OSC_GELU;
    }
    return follow(c, m, core, 1, 0, false);
}

/* Every path back from the core through the polynomial reaches the gate. Any value on the way fits
 * a HardSigmoid, so there the farthest is taken. */
static bool find_gate(const osc_rewrite_context *c, const osc_node *core, bool stands_alone,
                      osc_gate_match *out)
{
    bool has_found = false;
    uint32_t gate = core->inputs[0];
    for (int depth = 0; gate != OSC_NONE && depth <= MAX_DEPTH; depth++) {
        osc_gate_match m = {.gate = gate, .stands_alone = stands_alone};
        if (match_spelled_out(c, core, &m)) {
            *out = m;
            has_found = true;
            if (m.activation != OSC_HARD_SIGMOID)
                break;
        }
        const osc_node *node = osc_made_by(c, gate, ARITHMETIC);
        gate = node ? osc_node_input(node, isfinite(osc_scalar(c, osc_node_input(node, 0))) != 0)
                    : OSC_NONE;
    }
    return has_found;
}

bool osc_spelled_activation_at(const osc_rewrite_context *c, const osc_node *core,
                               osc_gate_match *out)
{
    return osc_node_is(core, "Sigmoid Erf Tanh Clip HardSigmoid") && core->input_count &&
           find_gate(c, core, true, out);
}

bool osc_gate_match_at(const osc_rewrite_context *c, const osc_node *core, osc_gate_match *out)
{
    if (osc_value_constant(c->model, core->inputs[0]))
        return false;
    if (osc_node_is(core, "Sigmoid Erf Tanh") && find_gate(c, core, false, out))
        return true;
    *out = (osc_gate_match){.gate = core->inputs[0]};
    return !osc_node_is(core, "Erf Tanh") && match_single(c, core, out);
}
