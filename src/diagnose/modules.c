/* Reads a module path out of a node's name. Exporters write /encoder/layer.2/output/dense/MatMul,
 * and ORT appends more when it fuses: /layers.0/norm/Mul_1/SimplifiedLayerNormFusion/. */
#include "diagnose/groups.h"

/* The operators after which ORT's optimizers name the nodes that they create. */
static bool names_an_operator(osc_str part)
{
    size_t len = 0;
    while (len < part.len && part.at[len] != '_')
        len++;
    return osc_str_among((osc_str){part.at, len},
                         "Add Cast Clip Concat Conv Div Erf Expand Gather Gelu Gemm MatMul Mul Pow "
                         "ReduceMean Relu Reshape Sigmoid Slice Softmax Split Sqrt Sub Tanh "
                         "Transpose Unsqueeze Where LayerNormalization BatchNormalization");
}

/* What stands before such a part is the name of a node. */
static bool names_a_fusion(const char *rest)
{
    return osc_str_ends((osc_str){rest, strcspn(rest, "/")}, OSC_STR("Fusion"));
}

static bool is_number(osc_str word)
{
    for (size_t i = 0; i < word.len; i++)
        if (!osc_is_digit(word.at[i]))
            return false;
    return word.len > 0;
}

/* A module that is called twice is exported as "relu", then "relu_1". */
static osc_str without_call_number(osc_str part)
{
    const char *bar = osc_str_find_last(part, '_');
    return bar && is_number(osc_str_span(bar + 1, part.at + part.len)) ? osc_str_span(part.at, bar)
                                                                       : part;
}

static void add_words(osc_buf *role, osc_str part)
{
    for (const char *at = part.at, *end = at + part.len; at < end; at++) {
        const char *dot = memchr(at, '.', (size_t)(end - at));
        osc_str word = osc_str_span(at, dot ? dot : end);
        at += word.len;
        if (is_number(without_call_number(word)))
            word = OSC_STR("*");
        if (word.len)
            osc_buf_printf(role, "%s%.*s", role->len ? "." : "", (int)word.len, word.at);
    }
}

const char *osc_module_of(osc_arena *arena, const char *name)
{
    char separator = strchr(name, '/') ? '/' : '.';
    osc_buf role = {.arena = arena};
    osc_str previous = {0};
    for (const char *at = name, *end; (end = strchr(at, separator)); at = end + 1) {
        osc_str part = osc_str_span(at, end);
        if (names_an_operator(part) || (!end[1] && separator == '/') || names_a_fusion(end + 1))
            break;
        /* A container's children repeat its name: /layer1/layer1.0/. */
        osc_str own_part = part;
        if (previous.len && osc_str_starts(part, previous) && part.at[previous.len] == '.')
            own_part = osc_str_span(at + previous.len, end);
        add_words(&role, own_part);
        previous = part;
    }
    return osc_buf_string(&role);
}
