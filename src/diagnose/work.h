/* The FLOPs and bytes of a node, from the shapes that it ran on. docs/diagnosis.md has the rules.
 */
#ifndef OSC_DIAGNOSE_WORK_H
#define OSC_DIAGNOSE_WORK_H

#include "diagnose/join.h"
#include "os/limits.h"
#include "trace/timeline/tally.h"

typedef enum {
    OSC_OP_UNKNOWN,
    OSC_OP_VIEW,   /* touches no elements */
    OSC_OP_SELECT, /* reads only what it writes */
    OSC_OP_MOVE,
    OSC_OP_ELEMENTWISE,
    OSC_OP_REDUCE,
    OSC_OP_MATMUL,
    OSC_OP_CONV,
    OSC_OP_ATTENTION,
    OSC_OP_RECURRENT,
    OSC_OP_SPECTRUM,
    OSC_OP_CONTROL,
    OSC_OP_COPY, /* between the host and a device */
} osc_op_kind;

typedef struct {
    osc_op_kind kind;
    double flops_per_element;
} osc_op_class;

/* The length of an operator's name without the number that ours have, as in "Linear_3". */
size_t osc_op_stem_length(const char *op);

/* Whether it is one of our products, whose weight is in panels. */
bool osc_op_reads_panels(const char *op);

/* The class of each place. NULL when memory runs out. */
const osc_op_class *osc_classify_places(osc_arena *arena, const osc_timeline *timeline);

/* Fills the `flops`, `bytes` and `weight_bytes` of a tally that was made with `filter`. */
void osc_tally_work(osc_arena *arena, const osc_timeline *timeline, const osc_join *join,
                    const osc_op_class *classes, osc_run_filter filter, osc_tally *tally);

/* The least time in which `rates` allow this work. NaN if that is not known. */
double osc_work_least_ns(const osc_cost *cost, const osc_rates *rates);

/* "compute", "memory", "overhead" or "neither", or NULL if it cannot be told. */
const char *osc_work_bound(const osc_cost *cost, const osc_rates *rates);

#endif
