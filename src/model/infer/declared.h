/* Reads what a graph declares about its inputs and outputs. */
#ifndef OSC_MODEL_INFER_DECLARED_H
#define OSC_MODEL_INFER_DECLARED_H

#include "model/infer/rule.h"

/* The type of a tensor, or of the items of a sequence, from any list that declares the value. */
osc_inferred osc_declared_type(const osc_rule_context *c, uint32_t value);

/* The declared shape of a tensor, in which each free axis is a new atom. */
osc_dim_list osc_declared_dims(const osc_rule_context *c, uint32_t value, osc_declaration list);

/* Gives each input of a graph that is no constant its declared type and shape. */
void osc_declare_inputs(const osc_rule_context *c, uint32_t graph);

#endif
