/* Prints what is inferred about each value of some models, as one line of JSON for each.
 * usage: inferred_facts nothing|declared MODEL...
 *
 * A size is a Python expression over atoms, such as "2*a7*a9+1". "atoms" has each one's kind and
 * operands, or the input and the axis that it is the size of. A value of a subgraph is
 * named as "name@3", with the number of its graph. */
#include "size_text.h"

#include "model/graph/edit.h"
#include "model/infer/infer.h"
#include "model/onnx/model.h"

#include <inttypes.h>

#include <stdio.h>

typedef struct {
    const osc_model *model;
    osc_inference inference;
    osc_intern atoms; /* that were printed, and have yet to be defined */
} printer;

static void print_text(const char *text)
{
    putchar('"');
    for (; *text; text++)
        printf(*text == '"' || *text == '\\' || (*text > 0 && *text < ' ') ? "\\u%04x" : "%c",
               *text);
    putchar('"');
}

static void print_size(printer *p, osc_size size)
{
    size_t count = osc_size_term_count(p->inference.sizes, size);
    printf(count ? "\"" : "\"0");
    for (size_t t = 0; t < count; t++) {
        osc_size_term term = osc_size_term_at(p->inference.sizes, size, t);
        bool shows_number = term.coefficient != 1 || !term.atom_count;
        printf("%s", t ? "+" : "");
        if (shows_number)
            printf("%" PRId64, term.coefficient);
        for (uint32_t a = 0; a < term.atom_count; a++) {
            printf("%sa%" PRIu32, a || shows_number ? "*" : "", term.atoms[a]);
            osc_intern_add(&p->atoms, OSC_KEY(term.atoms[a]));
        }
    }
    putchar('"');
}

static void print_sizes(printer *p, const char *key, const osc_size *sizes, uint32_t count)
{
    printf(",\"%s\":[", key);
    for (uint32_t i = 0; i < count; i++) {
        printf("%s", i ? "," : "");
        print_size(p, sizes[i]);
    }
    putchar(']');
}

static void print_value(printer *p, uint32_t id)
{
    const osc_value *value = &p->model->values.at[id];
    const osc_inferred *facts = osc_inferred_of(&p->inference, id);
    const osc_node *producer = osc_value_producer(p->model, id);
    print_text(value->graph == OSC_MAIN_GRAPH ? value->name
                                              : osc_arena_printf(&p->inference.arena, "%s@%" PRIu32,
                                                                 value->name, value->graph));
    printf(":{\"type\":%d", (int)facts->type);
    if (producer && osc_node_is(producer, "Constant"))
        printf(",\"is_constant\":true");
    if (producer)
        printf(",\"traits\":[%d,%d,%d]", osc_node_has_trait(producer, OSC_OP_IS_PURE),
               osc_node_has_trait(producer, OSC_OP_IS_RANDOM),
               osc_node_has_trait(producer, OSC_OP_COMMUTES));
    if (facts->has_rank) {
        print_sizes(p, "dims", facts->dims, facts->rank);
        osc_buf text = {.arena = &p->inference.arena};
        for (uint32_t i = 0; i < facts->rank; i++)
            osc_buf_join(&text, ", ", size_text(text.arena, p->inference.sizes, facts->dims[i]));
        printf(",\"text\":");
        print_text(osc_buf_string(&text));
    }
    if (facts->integers)
        print_sizes(p, "integers", facts->integers, facts->count);
    if (facts->numbers) {
        printf(",\"numbers\":[");
        for (uint32_t i = 0; i < facts->count; i++)
            printf("%s\"%a\"", i ? "," : "", facts->numbers[i]);
        putchar(']');
    }
    putchar('}');
}

static void print_atom(printer *p, osc_size size)
{
    static const char *const kinds[] = {
        [OSC_ATOM_INPUT_AXIS] = "axis",
        [OSC_ATOM_DATA] = "data",
        [OSC_ATOM_UNKNOWN] = "unknown",
        [OSC_ATOM_DIVIDE] = "divide",
        [OSC_ATOM_MIN] = "min",
        [OSC_ATOM_MAX] = "max",
        [OSC_ATOM_BROADCAST] = "broadcast",
        [OSC_ATOM_UNLESS_ZERO] = "unless_zero",
    };
    const osc_atom *atom = osc_size_atom(p->inference.sizes, size);
    printf("\"a%" PRIu32 "\":{\"kind\":\"%s\"", size, kinds[atom->kind]);
    print_sizes(p, "operands", atom->operands, atom->operand_count);
    if (atom->kind == OSC_ATOM_INPUT_AXIS) {
        printf(",\"axis\":%" PRIu32 ",\"input\":", atom->axis);
        print_text(p->model->values.at[atom->value].name);
    }
    putchar('}');
}

static void print_model(printer *p)
{
    printf("{\"values\":{");
    for (uint32_t id = 0, printed = 0; id < p->model->values.len; id++) {
        if (p->model->values.at[id].is_dead)
            continue;
        printf("%s", printed++ ? "," : "");
        print_value(p, id);
    }
    printf("},\"atoms\":{");
    for (size_t i = 0; i < p->atoms.keys.len; i++) {
        osc_size size;
        memcpy(&size, p->atoms.keys.at[i].at, sizeof size);
        printf("%s", i ? "," : "");
        print_atom(p, size);
    }
    puts("}}");
}

int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++) {
        osc_assumption assumption =
            osc_same(argv[1], "declared") ? OSC_ASSUME_DECLARED_SIZES : OSC_ASSUME_NOTHING;
        osc_model *model;
        osc_error err = {"it is not an ONNX model"};
        printer p = {.atoms = {.arena = &p.inference.arena}};
        bool is_inferred = osc_model_open(argv[i], &model, &err) == OSC_OK && model &&
                           osc_model_settle(model, &err) == OSC_OK &&
                           osc_infer(model, assumption, &p.inference, &err) == OSC_OK;
        p.model = model;
        if (is_inferred) {
            print_model(&p);
        } else {
            printf("{\"error\":");
            print_text(err.message);
            puts("}");
        }
        osc_inference_close(&p.inference);
        osc_model_close(model);
    }
    return 0;
}
