/* A text file with one request a line, tokenized once into a temporary file. */
#ifndef OSC_EXPERIMENT_TEXT_SET_H
#define OSC_EXPERIMENT_TEXT_SET_H

#include "model/inputs/real_request.h"
#include "runtime/workspace.h"

/* All zeros is a set that was never opened. Lines that give no tokens are no requests. */
typedef struct {
    osc_str mapping;
    osc_ints starts;  /* of each request's ids in the mapping */
    osc_ids lines;    /* of each request, from 1 */
    bool holds_pairs; /* of texts, with a tab between them */
    osc_text_rules rules;
} osc_text_set;

/* The lists live in `arena`. Close the set whether or not this succeeds. */
osc_status osc_text_set_open(osc_workspace *workspace, osc_arena *arena, const char *path,
                             const char *tokenizer, osc_text_set *out, osc_error *err);
void osc_text_set_close(osc_text_set *set);

/* Borrows from the set. */
osc_tokenized osc_text_set_get(const osc_text_set *set, size_t index);

#endif
