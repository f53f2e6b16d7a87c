/* Which of its attention kernels ORT's CUDA provider chooses for a node, and why no faster one. */
#ifndef OSC_DIAGNOSE_ATTENTION_DISPATCH_H
#define OSC_DIAGNOSE_ATTENTION_DISPATCH_H

#include "base/arena.h"
#include "base/shape.h"

/* Fastest first. */
typedef enum {
    OSC_SDPA_UNKNOWN,
    OSC_SDPA_XQA,
    OSC_SDPA_DECODER_MASKED,
    OSC_SDPA_CUDNN,
    OSC_SDPA_LEAN,
    OSC_SDPA_FLASH,
    OSC_SDPA_TENSORRT,
    OSC_SDPA_EFFICIENT,
    OSC_SDPA_UNFUSED,
} osc_sdpa;

/* Each has its own order of kernels. */
typedef enum {
    OSC_OTHER_ATTENTION,
    OSC_GROUP_QUERY_ATTENTION,
    OSC_MULTI_HEAD_ATTENTION,
    OSC_PROJECTING_ATTENTION, /* com.microsoft's Attention */
    OSC_STANDARD_ATTENTION,   /* ONNX's, from opset 23 */
} osc_attention_operator;

typedef enum {
    OSC_NO_KEY_MASK,
    OSC_KEY_LENGTHS,            /* one for each sequence */
    OSC_KEY_LENGTHS_AND_STARTS, /* 3 * batch + 2 numbers */
    OSC_KEY_PADDING_MASK,
} osc_key_mask;

/* What a node is called with. A size of -1 is unknown, and is taken to suit every kernel. */
typedef struct {
    osc_attention_operator op;
    osc_dtype type;
    int64_t head_size, group; /* the latter counts the query heads of one KV head */
    int64_t queries, keys;
    osc_key_mask key_mask;
    bool has_bias;
    bool has_cache, has_past; /* a cache may be empty, and then has no past */
    bool copies_cache, has_quantized_cache, has_beams;
    bool is_causal, has_softcap, has_window, has_sink;
} osc_attention_call;

/* Where it runs. All zeros is a current release with its defaults, on SM 8.0. */
typedef struct {
    const char *release;
    int sm;          /* the GPU's compute capability, as 86 for 8.6 */
    int sdpa_kernel; /* the provider's option */
} osc_attention_platform;

/* Values of sdpa_kernel: the kernels that are on by default, and those with cuDNN's. */
enum { OSC_SDPA_USUAL_KERNELS = 631, OSC_SDPA_KERNELS_WITH_CUDNN = 639 };

/* What the user can change to reach a faster kernel. */
typedef enum {
    OSC_CURE_NOTHING,
    OSC_CURE_KERNEL_OPTION,
    OSC_CURE_FLASH_LENGTH,
    OSC_CURE_PADDING,
    OSC_CURE_SHARED_CACHE,
    OSC_CURE_MASK,
    OSC_CURE_BIAS,
    OSC_CURE_TYPE,
    OSC_CURE_HEAD_SIZE,
    OSC_CURE_OPERATOR,
} osc_attention_cure;

typedef struct {
    osc_sdpa kernel;
    const char *obstacle; /* what rules out a faster kernel, or NULL */
    osc_attention_cure cure;
    bool suits_cudnn; /* which is only turned off */
} osc_dispatch;

osc_dispatch osc_attention_dispatch(osc_arena *arena, const osc_attention_call *call,
                                    const osc_attention_platform *platform);

#endif
