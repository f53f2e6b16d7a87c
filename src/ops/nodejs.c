/* The entry point that Node.js calls for `process.dlopen`. onnxruntime-node has no way to register
 * a library of operators. So this changes the table of the ONNX Runtime that it has loaded, and the
 * options of every later session begin with our operators registered. */
#include "ops/entry.h"
#include "os/lock.h"
#include "os/patch.h"

#include <string.h>

#define SLOT(slot, since, result, name, ...) SLOT_##name = (slot),
enum { OSC_ORT_CALLS(SLOT) };

static osc_mutex lock;
static const osc_ort_base *base;
static OrtStatus *(*create_plain_options)(OrtSessionOptions **);
static void (*release_options)(OrtSessionOptions *);

static OrtStatus *create_options(OrtSessionOptions **out)
{
    OSC_OP_TRY(create_plain_options(out));
    OrtStatus *status = RegisterCustomOps(*out, base);
    if (status) {
        release_options(*out);
        *out = NULL;
    }
    return status;
}

/* Returns what is wrong, or NULL. Each of Node's worker threads may load the library again. */
static const char *change_table(void)
{
    const osc_ort_base *(*get_base)(void);
    if (!osc_patch_find("onnxruntime", "OrtGetApiBase", (void *)&get_base))
        return "ortscope's operators found no ONNX Runtime; load onnxruntime-node before them";
    const osc_ort_call *table = get_base()->GetApi(OSC_ORT_OPS_API);
    if (!table)
        return "ortscope's operators need a newer onnxruntime-node; the model also runs without "
               "the library";
    if (base)
        return NULL;
    base = get_base();
    memcpy((void *)&create_plain_options, (const void *)&table[SLOT_CreateSessionOptions],
           sizeof *table);
    memcpy((void *)&release_options, (const void *)&table[SLOT_ReleaseSessionOptions],
           sizeof *table);
    if (osc_patch_entry(&table[SLOT_CreateSessionOptions], (osc_ort_call)create_options))
        return NULL;
    base = NULL;
    return "the system does not let ortscope's operators change ONNX Runtime's table of calls; the "
           "model also runs without the library";
}

OSC_OP_EXPORT void *napi_register_module_v1(void *env, void *exports);

void *napi_register_module_v1(void *env, void *exports)
{
    osc_mutex_lock(&lock);
    const char *problem = change_table();
    osc_mutex_unlock(&lock);
    int (*throw_error)(void *env, const char *code, const char *message);
    if (problem && osc_patch_find(NULL, "napi_throw_error", (void *)&throw_error))
        throw_error(env, NULL, problem);
    return exports;
}
