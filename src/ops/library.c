/* The entry point that ONNX Runtime calls, which registers a library's operators. */
#include "ort/library.h"
#include "ops/entry.h"
#include "os/lock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* It must outlive every session, so one is kept for each ONNX Runtime in the process. */
typedef struct registry {
    struct registry *next;
    const osc_ort_call *table;
    osc_ort_ops ort;
    OrtCustomOpDomain *domain;
    size_t entry_count;
    osc_op_entry entries[];
} registry;

static osc_mutex lock;
static registry *registries;

static OrtStatus *refuse(const osc_ort_base *base, const char *message)
{
    osc_ort_ops ort;
    memcpy(&ort.CreateStatus, base->GetApi(1), sizeof ort.CreateStatus);
    return ort.CreateStatus(OSC_ORT_FAIL, message);
}

static size_t count_entries(void)
{
    size_t count = 0;
    for (size_t i = 0; osc_op_families[i]; i++)
        for (const osc_op *op = osc_op_families[i]; op->name; op++)
            count += op->half_name ? 2 : OSC_MAX(op->numbered_names, 1);
    return count;
}

static OrtStatus *add_entry(registry *r, const osc_op *op, osc_dtype type, unsigned number)
{
    osc_op_entry *entry = &r->entries[r->entry_count++];
    *entry = osc_op_entry_of(op, &r->ort, type, number);
    return r->ort.CustomOpDomain_Add(r->domain, (const OrtCustomOp *)entry);
}

static OrtStatus *fill(registry *r)
{
#define FILL(slot, since, result, name, ...) \
    memcpy(&r->ort.name, &r->table[slot], sizeof r->ort.name);
    OSC_ORT_OPS_CALLS(FILL)
#undef FILL
    OSC_OP_TRY(r->ort.CreateCustomOpDomain(OSC_OP_DOMAIN, &r->domain));
    for (size_t i = 0; osc_op_families[i]; i++) {
        for (const osc_op *op = osc_op_families[i]; op->name; op++) {
            for (unsigned number = 0; number < OSC_MAX(op->numbered_names, 1); number++)
                OSC_OP_TRY(add_entry(r, op, OSC_FLOAT32, number));
            if (op->half_name)
                OSC_OP_TRY(add_entry(r, op, OSC_FLOAT16, 0));
        }
    }
    return NULL;
}

static OrtStatus *add_domain(OrtSessionOptions *options, const osc_ort_base *base,
                             const osc_ort_call *table)
{
    for (registry *r = registries; r; r = r->next)
        if (r->table == table)
            return r->ort.AddCustomOpDomain(options, r->domain);
    registry *r = calloc(1, sizeof *r + count_entries() * sizeof *r->entries);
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
