/* What is known to make a node of ONNX Runtime slow on the CPU. `make bench ONLY=operators` finds
 * them.
 */
#ifndef OSC_DIAGNOSE_RULES_SLOW_FORMS_H
#define OSC_DIAGNOSE_RULES_SLOW_FORMS_H

#include "diagnose/rules/context.h"

typedef struct {
    const char *ops;
    bool (*has)(const osc_diagnosis *c,
                const osc_step *step); /* optional: whether a node has the trait */
    bool is_always_slow;     /* so that it needs no comparison with the machine's limits */
    const char *trait;       /* a sentence */
    const char *rewrites[2]; /* optional: the first that applies is the remedy */
    const char *manual;      /* the remedy's name if there is no rewrite */
    const char *by_hand;     /* a sentence on what to do where no rewrite applies */
} osc_slow_form;

/* NULL if the step has none of the known traits. */
const osc_slow_form *osc_slow_form_of(const osc_diagnosis *c, const osc_step *step);

#endif
