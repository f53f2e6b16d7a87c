/* Walks each graph in order, and applies to each node its row of the table of operators. */
#include "model/infer/infer.h"

#include "model/infer/declared.h"
#include "model/infer/operators.h"

static osc_dtype listed_type(const osc_rule_context *c, uint32_t output)
{
    if (!c->row || (c->row->runs_subgraphs && (output || !c->row->types[0])))
        return OSC_UNDEFINED;
    uint8_t type = output < OSC_LISTED_OUTPUTS ? c->row->types[output] : 0;
    if (!type || type >= OSC_LIKE_INPUT)
        return osc_input(c, type ? (uint32_t)type - OSC_LIKE_INPUT : 0)->type;
    return type == OSC_SET_BY_RULE ? OSC_UNDEFINED : (osc_dtype)type;
}

static void infer_node(const osc_rule_context *c)
{
    const osc_operator *row = c->row;
    for (uint32_t i = 0; i < c->node->output_count; i++)
        osc_give_facts(c, i, (osc_inferred){.type = listed_type(c, i)});
    if (!row || !row->runs_subgraphs)
        osc_infer_subgraphs_by_type(c);
    if (row && row->rule)
        row->rule(c);

    /* ONNX Runtime refuses a model whose declared types are wrong. */
    for (uint32_t i = 0; i < c->node->output_count; i++) {
        osc_inferred *output = osc_facts_to_set(c, c->node->outputs[i]);
        if (output && output->type == OSC_UNDEFINED && !output->sequence) {
            osc_inferred declared = osc_declared_type(c, c->node->outputs[i]);
            output->type = declared.type;
            output->sequence = output->has_rank ? NULL : declared.sequence;
        }
    }
    uint32_t count;
    if (row && row->evaluate && osc_is_small(c, osc_output(c, 0), &count))
        row->evaluate(c);
}

static void infer_graph(const osc_rule_context *outer, uint32_t graph)
{
    const osc_graph *nodes = &outer->model->graphs.at[graph];
    osc_rule_context c = *outer;
    for (uint32_t i = 0; i < nodes->node_count && !c.inference->arena.failed; i++) {
        c.node = &c.model->nodes.at[nodes->first_node + i];
        c.row = osc_operator_of(c.node);
        infer_node(&c);
    }
}

osc_status osc_infer(osc_model *model, osc_assumption assumption, osc_inference *out,
                     osc_error *err)
{
    osc_inference_close(out);
    out->assumption = assumption;
    out->sizes = osc_sizes_new(&out->arena);
    out->values = OSC_NEW(&out->arena, osc_inferred, model->values.len);
    if (out->sizes && out->values) {
        out->value_count = model->values.len;
        osc_rule_context c = {.model = model,
                              .inference = out,
                              .sizes = out->sizes,
                              .infer_graph = infer_graph,
                              .assumes_declared = assumption == OSC_ASSUME_DECLARED_SIZES};
        osc_declare_inputs(&c, OSC_MAIN_GRAPH);
        for (uint32_t v = 0; v < model->values.len; v++) {
            const osc_weight *weight = osc_value_constant(model, v);
            if (weight && !model->values.at[v].is_dead && model->values.at[v].producer == OSC_NONE)
                out->values[v] = osc_facts_of_weight(&c, weight);
        }
        infer_graph(&c, OSC_MAIN_GRAPH);
    }
    if (!out->arena.failed && !model->arena.failed)
        return OSC_OK;
    osc_inference_close(out);
    out->assumption = assumption;
    return OSC_FAIL_MEMORY(err);
}

void osc_inference_close(osc_inference *inference)
{
    if (!inference)
        return;
    osc_arena_free(&inference->arena);
    *inference = (osc_inference){0};
}
