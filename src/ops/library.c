/* The list of our operators, and the entry point that ONNX Runtime calls. */
#include "ort/library.h"
#include "ops/op.h"
#include "os/lock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const osc_op osc_op_gated[][3]; /* by activation, then by layout */
#define GATED(i) &osc_op_gated[i][0], &osc_op_gated[i][1], &osc_op_gated[i][2]
extern const osc_op osc_op_deformable_1, osc_op_deformable_2, osc_op_deformable_3,
    osc_op_deformable_4;
extern const osc_op osc_op_deformable_5, osc_op_deformable_6, osc_op_deformable_7,
    osc_op_deformable_8;

static const osc_op *const OPS[] = {
    GATED(0),
    GATED(1),
    GATED(2),
    GATED(3),
    GATED(4),
    GATED(5),
    &osc_op_deformable_1,
    &osc_op_deformable_2,
    &osc_op_deformable_3,
    &osc_op_deformable_4,
    &osc_op_deformable_5,
    &osc_op_deformable_6,
    &osc_op_deformable_7,
    &osc_op_deformable_8,
};

/* It must outlive every session, so one is kept for each ONNX Runtime in the process. */
typedef struct registry {
    struct registry *next;
    const osc_ort_call *table;
    osc_ort_ops ort;
    OrtCustomOpDomain *domain;
    osc_op_entry entries[2 * OSC_COUNT_OF(OPS)];
} registry;

static osc_mutex lock;
static registry *registries;

static OrtStatus *refuse(const osc_ort_base *base, const char *message)
{
    osc_ort_ops ort;
    memcpy(&ort.CreateStatus, base->GetApi(1), sizeof ort.CreateStatus);
    return ort.CreateStatus(OSC_ORT_FAIL, message);
}

static OrtStatus *fill(registry *r)
{
#define FILL(slot, since, result, name, ...) \
    memcpy(&r->ort.name, &r->table[slot], sizeof r->ort.name);
    OSC_ORT_OPS_CALLS(FILL)
#undef FILL
    OSC_OP_TRY(r->ort.CreateCustomOpDomain(OSC_OP_DOMAIN, &r->domain));
    for (size_t i = 0; i < OSC_COUNT_OF(r->entries); i++) {
        r->entries[i] = osc_op_entry_of(OPS[i / 2], &r->ort, i % 2 ? OSC_FLOAT16 : OSC_FLOAT32);
        OSC_OP_TRY(r->ort.CustomOpDomain_Add(r->domain, (const OrtCustomOp *)&r->entries[i]));
    }
    return NULL;
}

static OrtStatus *add_domain(OrtSessionOptions *options, const osc_ort_base *base,
                             const osc_ort_call *table)
{
    for (registry *r = registries; r; r = r->next)
        if (r->table == table)
            return r->ort.AddCustomOpDomain(options, r->domain);
    registry *r = calloc(1, sizeof *r);
    if (!r)
        return refuse(base, "ortscope's operators: out of memory");
    r->table = table;
    OrtStatus *status = fill(r);
    if (status) {
        r->ort.ReleaseCustomOpDomain(r->domain);
        free(r);
        return status;
    }
    r->next = registries;
    registries = r;
    return r->ort.AddCustomOpDomain(options, r->domain);
}

__attribute__((visibility("default"))) OrtStatus *RegisterCustomOps(OrtSessionOptions *options,
                                                                    const osc_ort_base *base);

OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const osc_ort_base *base)
{
    const osc_ort_call *table = base->GetApi(OSC_ORT_OPS_API);
    if (!table) {
        char message[200];
        snprintf(message, sizeof message,
                 "ortscope's operators need ONNX Runtime 1.%d or later, and this is %s; the model "
                 "also runs without the library",
                 OSC_ORT_OPS_API, base->GetVersionString());
        return refuse(base, message);
    }
    osc_mutex_lock(&lock);
    OrtStatus *status = add_domain(options, base, table);
    osc_mutex_unlock(&lock);
    return status;
}
