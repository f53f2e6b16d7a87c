/* Each operator tries its kernels in order, and takes the first whose conditions all hold.
 * tests/cuda/test_attention_dispatch.py holds these tables against the real provider. */
#include "diagnose/attention_dispatch.h"

#include "base/version.h"

/* The first release in which XQA, and on SM 9.0 cuDNN, is on by default. */
#define FAST_DEFAULTS_SINCE "1.28"
/* The oldest release in which ONNX's Attention was seen to have more than the unfused kernel. */
#define STANDARD_KERNELS_SINCE "1.26"

/* The conditions that the user can bring about come first, from the easiest to the hardest. */
enum {
    TURNED_ON = 1 << 0, /* by sdpa_kernel; every kernel needs this */
    OVER_512_TOKENS = 1 << 1,
    ALIGNED_QUERIES = 1 << 2,
    ALIGNED_KEYS = 1 << 3,
    SHARED_CACHE = 1 << 4,
    NO_PADDING_MASK = 1 << 5,
    NO_LENGTHS = 1 << 6,
    NO_BIAS = 1 << 7,
    NOT_FP32 = 1 << 8,
    NOT_BF16 = 1 << 9,
    FP16_OR_LONG = 1 << 10,
    NOT_FP32_OR_UNGROUPED = 1 << 11,
    HEADS_OF_EIGHTS = 1 << 12,
    HEADS_UP_TO_256 = 1 << 13,
    NO_CACHE = 1 << 14,
    CURABLE = (1 << 15) - 1,

    SM_80 = 1 << 15,
    XQA_FITS = 1 << 16,
    CUDNN_FITS = 1 << 17,
    CUDNN_ON = 1 << 18,
    TENSORRT_SELF_FITS = 1 << 19,
    TENSORRT_CROSS_FITS = 1 << 20,
    DECODES = 1 << 21,
    BEAMS = 1 << 22,
    NO_SOFTCAP = 1 << 23,
    NO_STARTS = 1 << 24,
    STANDARD_HAS_KERNELS = 1 << 25,
    STANDARD_DECODES_IN_PLACE = 1 << 26,
    NOT_CAUSAL_CROSS = 1 << 27,
    CUDNN_PREFERRED = 1 << 28,
};

#define FP16 (NOT_FP32 | NOT_BF16)
#define NO_MASK (NO_PADDING_MASK | NO_LENGTHS | NO_STARTS | NO_BIAS)
#define FLASH (SM_80 | NOT_FP32 | HEADS_OF_EIGHTS | HEADS_UP_TO_256)
#define CUDNN (FLASH | CUDNN_FITS | CUDNN_ON | NO_SOFTCAP | NO_PADDING_MASK | NO_STARTS)
#define TENSORRT_SELF (TENSORRT_SELF_FITS | FP16 | NO_CACHE | (NO_MASK & ~NO_LENGTHS))
#define EFFICIENT (HEADS_OF_EIGHTS | NO_PADDING_MASK | NO_LENGTHS)

/* A table ends with the unfused kernel. */
typedef struct {
    osc_sdpa kernel;
    int needs;
    int option_bits; /* of which sdpa_kernel must have one, if it is set; 0 if it has no say */
} choice;

enum { BY_FLASH = 1, BY_EFFICIENT = 2, BY_TENSORRT = 4, BY_CUDNN = 8, BY_TENSORRT_CROSS = 64 };

static const choice GROUP_QUERY[] = {
    {OSC_SDPA_XQA, FLASH | XQA_FITS | DECODES | SHARED_CACHE | NO_BIAS | NO_SOFTCAP, 0},
    {OSC_SDPA_CUDNN, CUDNN | NO_BIAS, BY_CUDNN},
    {OSC_SDPA_FLASH, FLASH | NO_BIAS, BY_FLASH},
    {OSC_SDPA_EFFICIENT, EFFICIENT | NO_BIAS, BY_EFFICIENT},
    {OSC_SDPA_UNFUSED, 0, 0},
};

static const choice MULTI_HEAD[] = {
    {OSC_SDPA_DECODER_MASKED, DECODES | BEAMS, 0},
    {OSC_SDPA_CUDNN, CUDNN | CUDNN_PREFERRED, BY_CUDNN},
    {OSC_SDPA_FLASH, FLASH | NOT_BF16 | NO_MASK, BY_FLASH},
    {OSC_SDPA_CUDNN, CUDNN, BY_CUDNN},
    {OSC_SDPA_TENSORRT, TENSORRT_CROSS_FITS | FP16 | NO_CACHE | NO_MASK, BY_TENSORRT_CROSS},
    {OSC_SDPA_TENSORRT, TENSORRT_SELF, BY_TENSORRT},
    {OSC_SDPA_EFFICIENT, EFFICIENT | FP16_OR_LONG | ALIGNED_QUERIES, BY_EFFICIENT},
    {OSC_SDPA_UNFUSED, 0, 0},
};

static const choice PROJECTING[] = {
    {OSC_SDPA_CUDNN, CUDNN | NO_CACHE, BY_CUDNN},
    {OSC_SDPA_FLASH, FLASH | NO_CACHE | NO_MASK | OVER_512_TOKENS, BY_FLASH},
    {OSC_SDPA_TENSORRT, TENSORRT_SELF, BY_TENSORRT},
    {OSC_SDPA_EFFICIENT, EFFICIENT | NOT_BF16 | FP16_OR_LONG | ALIGNED_QUERIES | NO_CACHE,
     BY_EFFICIENT},
    {OSC_SDPA_UNFUSED, 0, 0},
};

static const choice STANDARD[] = {
    {OSC_SDPA_CUDNN, CUDNN | STANDARD_DECODES_IN_PLACE | NO_BIAS, BY_CUDNN},
    {OSC_SDPA_FLASH, FLASH | STANDARD_HAS_KERNELS | NO_BIAS | NOT_CAUSAL_CROSS, BY_FLASH},
    {OSC_SDPA_EFFICIENT,
     HEADS_OF_EIGHTS | STANDARD_HAS_KERNELS | ALIGNED_KEYS | NOT_FP32_OR_UNGROUPED, BY_EFFICIENT},
    {OSC_SDPA_UNFUSED, 0, 0},
};

static const choice *const TABLES[] = {
    [OSC_GROUP_QUERY_ATTENTION] = GROUP_QUERY,
    [OSC_MULTI_HEAD_ATTENTION] = MULTI_HEAD,
    [OSC_PROJECTING_ATTENTION] = PROJECTING,
    [OSC_STANDARD_ATTENTION] = STANDARD,
};

/* ---- The conditions ---- */

/* `list` ends with 0. */
static bool is_among(int64_t size, const int *list)
{
    while (*list && *list != size)
        list++;
    return size < 0 || *list;
}
#define IS_AMONG(size, ...) is_among(size, (const int[]){__VA_ARGS__, 0})

static bool is_at_least(const osc_attention_platform *p, const char *release)
{
    return !p->release || osc_version_at_least(p->release, release);
}

static bool fits_xqa(const osc_attention_call *n, const osc_attention_platform *p)
{
    bool fits_group = n->has_quantized_cache ? IS_AMONG(n->group, 4, 8, 16, 32)
                                             : IS_AMONG(n->group, 1, 2, 4, 5, 8, 16, 32);
    return fits_group && IS_AMONG(n->head_size, 64, 128, 256) &&
           (n->has_quantized_cache || is_at_least(p, FAST_DEFAULTS_SINCE));
}

static bool fits_cudnn(const osc_attention_call *n, const osc_attention_platform *p)
{
    static const char *const SINCE[] = {[OSC_GROUP_QUERY_ATTENTION] = FAST_DEFAULTS_SINCE,
                                        [OSC_MULTI_HEAD_ATTENTION] = "1.20",
                                        [OSC_PROJECTING_ATTENTION] = "1.29",
                                        [OSC_STANDARD_ATTENTION] = "1.29"};
    return is_at_least(p, SINCE[n->op]) && !n->has_window && !n->has_sink &&
           !n->has_quantized_cache && !(n->is_causal && n->has_bias && n->queries != n->keys);
}

static bool fits_tensorrt_self(const osc_attention_call *n, int sm)
{
    bool fits_heads = n->queries > 384 ? IS_AMONG(n->head_size, 16, 32, 40, 64, 80, 128, 160, 256)
                                       : IS_AMONG(n->head_size, 32, 64);
    return fits_heads && IS_AMONG(sm, 75, 80, 86, 89) && !n->is_causal && n->queries == n->keys;
}

static int if_true(bool holds, int condition)
{
    return holds ? condition : 0;
}

/* The memory-efficient kernel reads a bias in whole vectors. */
static int64_t query_alignment(const osc_attention_call *n)
{
    return n->type == OSC_FLOAT32 ? 16 : 8;
}

static int curable_conditions(const osc_attention_call *n, const osc_attention_platform *p)
{
    /* Any value of sdpa_kernel drops the least lengths. */
    bool is_fp32 = n->type == OSC_FLOAT32, takes_any_length = p->sdpa_kernel > 0;
    bool is_long = takes_any_length || OSC_MAX(n->queries, n->keys) >= 256;
    return if_true(takes_any_length || n->queries > 512, OVER_512_TOKENS) |
           if_true(!n->has_bias || n->queries % query_alignment(n) == 0, ALIGNED_QUERIES) |
           if_true(!n->has_bias || n->keys % 4 == 0, ALIGNED_KEYS) |
           if_true(!n->copies_cache, SHARED_CACHE) |
           if_true(n->key_mask != OSC_KEY_PADDING_MASK, NO_PADDING_MASK) |
           if_true(n->key_mask != OSC_KEY_LENGTHS, NO_LENGTHS) | if_true(!n->has_bias, NO_BIAS) |
           if_true(!is_fp32, NOT_FP32) | if_true(n->type != OSC_BFLOAT16, NOT_BF16) |
           if_true(n->type == OSC_FLOAT16 || is_long, FP16_OR_LONG) |
           if_true(!is_fp32 || n->group <= 1, NOT_FP32_OR_UNGROUPED) |
           if_true(n->head_size < 0 || (n->head_size % 8 == 0 && n->head_size <= 1024),
                   HEADS_OF_EIGHTS) |
           if_true(n->head_size <= 256, HEADS_UP_TO_256) | if_true(!n->has_cache, NO_CACHE);
}

static int other_conditions(const osc_attention_call *n, const osc_attention_platform *p)
{
    int sm = p->sm ? p->sm : 80;
    bool prefers_cudnn = p->sdpa_kernel <= 0 && sm >= 90 && is_at_least(p, FAST_DEFAULTS_SINCE);
    bool fits_cross = IS_AMONG(sm, 75, 80, 86, 89) && n->head_size <= (sm == 75 ? 64 : 256) &&
                      n->keys <= 128 && !n->is_causal;
    bool has_lengths = n->key_mask == OSC_KEY_LENGTHS;
    return if_true(sm >= 80, SM_80) | if_true(fits_xqa(n, p), XQA_FITS) |
           if_true(fits_cudnn(n, p), CUDNN_FITS) |
           if_true(prefers_cudnn || p->sdpa_kernel > 0, CUDNN_ON) |
           if_true(prefers_cudnn, CUDNN_PREFERRED) |
           if_true(fits_tensorrt_self(n, sm), TENSORRT_SELF_FITS) |
           if_true(fits_cross, TENSORRT_CROSS_FITS) |
           if_true(n->queries == 1 && n->has_past, DECODES) | if_true(n->has_beams, BEAMS) |
           if_true(!n->has_softcap, NO_SOFTCAP) |
           if_true(n->key_mask != OSC_KEY_LENGTHS_AND_STARTS, NO_STARTS) |
           if_true(is_at_least(p, STANDARD_KERNELS_SINCE), STANDARD_HAS_KERNELS) |
           if_true(n->queries == 1 && has_lengths && !n->has_cache, STANDARD_DECODES_IN_PLACE) |
           if_true(!n->is_causal || n->has_cache || has_lengths || n->queries == n->keys,
                   NOT_CAUSAL_CROSS);
}

/* ---- The obstacle ---- */

static void explain(osc_arena *arena, const osc_attention_call *n, int condition, osc_dispatch *out)
{
    static const struct {
        int conditions;
        osc_attention_cure cure;
        const char *obstacle; /* NULL if it has a number in it */
    } OBSTACLES[] = {
        {TURNED_ON, OSC_CURE_KERNEL_OPTION, "the option sdpa_kernel turns a faster kernel off"},
        {OVER_512_TOKENS, OSC_CURE_FLASH_LENGTH, "this operator takes Flash only from 513 tokens"},
        {ALIGNED_QUERIES | ALIGNED_KEYS, OSC_CURE_PADDING, NULL},
        {SHARED_CACHE, OSC_CURE_SHARED_CACHE,
         "past and present are not one buffer, so the cache is copied on every step"},
        {NO_PADDING_MASK, OSC_CURE_MASK, "it has a 2-D mask over the keys"},
        {NO_LENGTHS, OSC_CURE_MASK, "it has a mask of sequence lengths"},
        {NO_BIAS, OSC_CURE_BIAS, "it has an attention bias"},
        {NOT_FP32 | NOT_BF16 | FP16_OR_LONG | NOT_FP32_OR_UNGROUPED, OSC_CURE_TYPE, NULL},
        {HEADS_OF_EIGHTS | HEADS_UP_TO_256, OSC_CURE_HEAD_SIZE, NULL},
        {NO_CACHE, OSC_CURE_OPERATOR, "this operator has no fast kernel for a KV cache"},
    };
    size_t row = 0;
    while (!(OBSTACLES[row].conditions & condition))
        row++;
    out->cure = OBSTACLES[row].cure;
    out->obstacle = OBSTACLES[row].obstacle;
    bool of_keys = condition == ALIGNED_KEYS;
    if (out->cure == OSC_CURE_PADDING)
        out->obstacle = osc_arena_printf(
            arena, "it has an attention bias, and its length of %lld is not a multiple of %lld",
            (long long)(of_keys ? n->keys : n->queries),
            (long long)(of_keys ? 4 : query_alignment(n)));
    else if (out->cure == OSC_CURE_TYPE)
        out->obstacle = osc_arena_printf(arena, "it is in %s, and the faster kernels need fp16",
                                         n->type == OSC_FLOAT32 ? "fp32" : "bf16");
    else if (out->cure == OSC_CURE_HEAD_SIZE)
        out->obstacle = osc_arena_printf(
            arena, "its head size of %lld is %s", (long long)n->head_size,
            condition == HEADS_UP_TO_256 ? "over 256" : "not a multiple of 8 up to 1,024");
}

/* Flash, cuDNN and TensorRT's kernels are close to each other. */
static bool is_clearly_faster(osc_sdpa kernel, osc_sdpa than)
{
    return kernel < than && (kernel == OSC_SDPA_XQA || than >= OSC_SDPA_EFFICIENT);
}

static int count_of(int conditions)
{
    int count = 0;
    for (; conditions; conditions &= conditions - 1)
        count++;
    return count;
}

static int easiest_of(int conditions)
{
    return conditions & -conditions;
}

static bool is_nearer(int unmet, int than)
{
    return !than || count_of(unmet) < count_of(than) ||
           (count_of(unmet) == count_of(than) && easiest_of(unmet) < easiest_of(than));
}

static int unmet_by(const choice *row, int holding, const osc_attention_platform *p)
{
    bool is_off = p->sdpa_kernel > 0 && row->option_bits && !(row->option_bits & p->sdpa_kernel);
    return (row->needs & ~holding) | if_true(is_off, TURNED_ON);
}

osc_dispatch osc_attention_dispatch(osc_arena *arena, const osc_attention_call *call,
                                    const osc_attention_platform *platform)
{
    const choice *table = TABLES[call->op], *chosen = table;
    if (!table)
        return (osc_dispatch){0};
    int holding = curable_conditions(call, platform) | other_conditions(call, platform);
    while (unmet_by(chosen, holding, platform))
        chosen++;
    osc_dispatch result = {.kernel = chosen->kernel};
    /* A decode step has the length that it has. */
    int curable = CURABLE & ~if_true(call->queries == 1, ALIGNED_QUERIES | ALIGNED_KEYS);
    int nearest = 0;
    bool lacks_gpu = false, misses_xqa = false;
    for (const choice *row = table; row < chosen; row++) {
        int unmet = unmet_by(row, holding, platform);
        if (!is_clearly_faster(row->kernel, chosen->kernel))
            continue;
        result.suits_cudnn |= unmet == CUDNN_ON;
        lacks_gpu |= unmet == SM_80;
        misses_xqa |= unmet == XQA_FITS;
        if (!(unmet & ~curable) && is_nearer(unmet, nearest))
            nearest = unmet;
    }
    if (nearest)
        explain(arena, call, easiest_of(nearest), &result);
    else if (lacks_gpu)
        result.obstacle = "the faster kernels need a GPU of SM 8.0 or later";
    else if (misses_xqa)
        result.obstacle = "XQA needs release " FAST_DEFAULTS_SINCE " or later, a head size of 64, "
                          "128 or 256, and 1, 2, 4, 5, 8, 16 or 32 query heads for each KV head";
    return result;
}
