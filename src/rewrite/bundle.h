/* Normalizes a model in memory, and applies a bundle of rewrites to it. Nothing is run. */
#ifndef OSC_REWRITE_BUNDLE_H
#define OSC_REWRITE_BUNDLE_H

#include "base/task.h"
#include "rewrite/match/rewrite.h"

/* In the order in which they are applied. Each sees the model as those before it left it. */
enum { OSC_REWRITE_COUNT = 48 };
enum { OSC_QUANTIZE = OSC_REWRITE_COUNT - 5, OSC_FP32_TO_FP16 = OSC_QUANTIZE - 1 };
extern const osc_rewrite *const osc_rewrites[OSC_REWRITE_COUNT];

/* The index of the rewrite of this name, or OSC_NONE. */
uint32_t osc_rewrite_find(osc_str name);

/* The oldest release of ONNX Runtime that can run what a rewrite makes, or NULL for any. */
const char *osc_rewrite_least_release(const osc_rewrite *rewrite);

/* From a provider's name, in any spelling. NULL is a device whose name is not known. */
osc_target_provider osc_target_of_device(const char *provider);

typedef struct {
    bool chosen[OSC_REWRITE_COUNT];
    bool allowed[OSC_REWRITE_COUNT];  /* of those that change the results or the interface */
    bool withheld[OSC_REWRITE_COUNT]; /* by `osc_bundle_must_start_over` */
    osc_target target;
    bool without_kernels; /* use only stock operators */
    bool can_load_cuda_kernels;
    bool is_kept_untimed; /* whatever it does to the speed */
    bool keeps_functions; /* the user's own library may have kernels for them */
    osc_model_use use;
    const osc_task *task;
} osc_bundle_request;

/* From NEEDS_OPSET on, the rewrite has matches. */
typedef enum {
    OSC_REWRITE_NOT_CHOSEN,
    OSC_REWRITE_NEEDS_DEVICE, /* it is `cuda_only` or `device_only` */
    OSC_REWRITE_NO_MATCH,
    OSC_REWRITE_DECLINED, /* it has only near misses */
    OSC_REWRITE_NEEDS_OPSET,
    OSC_REWRITE_NEEDS_RELEASE,
    OSC_REWRITE_NEEDS_CPU,
    OSC_REWRITE_NEEDS_KERNELS,
    OSC_REWRITE_NEEDS_CUDA_KERNELS,
    OSC_REWRITE_NEEDS_TIMING, /* on the GPU, where our kernels have to prove themselves */
    OSC_REWRITE_NEEDS_ALLOWING,
    OSC_REWRITE_APPLIED,
} osc_rewrite_outcome;

typedef struct {
    osc_rewrite_outcome outcome;
    size_t matches;
    size_t near_misses;
    bool has_left_assumption;    /* in the model, although it was not applied */
    const char *first_near_miss; /* where it is and why it was left, or NULL */
    osc_texts notes;             /* for the report, if the rewrite is kept */
    /* The `osc_node_label` of each node that it took out, or would. Each new node has the rewrite's
     * name in its own, as "/layer.0/prelu_Relu_7". */
    osc_texts replaced_nodes;
} osc_rewrite_result;

typedef struct {
    osc_rewrite_result rewrites[OSC_REWRITE_COUNT];
    size_t nodes_before; /* in all graphs */
} osc_bundle_result;

/* Inlines the functions of a model that was just opened, and settles it. Values are numbered alike
 * each time, and `osc_model_resolve` finds what the rewrites have put in the place of one. */
osc_status osc_bundle_prepare(osc_model *model, const osc_bundle_request *request, osc_error *err);

/* Changes a prepared model, and leaves it settled. The result lives in `arena`. The same file and
 * request always give the same model. After a failure the model can only be closed. */
osc_status osc_bundle_apply(osc_model *model, const osc_bundle_request *request, osc_arena *arena,
                            osc_bundle_result *out, osc_error *err);

/* A model is normalized on a rewrite's assumption before that rewrite is applied, which can take
 * its matches away. The model then relies on something that no applied rewrite answers for, and
 * must not be saved. If so, this withholds the rewrite, for a new try on a fresh model. */
bool osc_bundle_must_start_over(const osc_bundle_result *result, osc_bundle_request *request);

#endif
