/* The tables of what is worth a try, most promising first. */
#include "workflows/tune/tune_space.h"

#include "base/provider.h"
#include "base/version.h"

typedef struct {
    const char *key, *usual, *others; /* `others` is a list such as "0 1" */
    const char *provider;             /* NULL for any */
    const char *since, *before;       /* releases; each is optional */
    unsigned needs;                   /* traits */
    const char *with;                 /* a setting without which `others` do nothing, or NULL */
} tunable;

#define CUDA .provider = "CUDA"
#define TENSORRT .provider = "TensorRT"
#define ON_CPU .needs = OSC_HAS_CPU_WORK
#define IN_POOL .needs = (OSC_HAS_CPU_WORK | OSC_HAS_POOL)
#define LOSSY .needs = (OSC_HAS_FLOAT32_LAYERS | OSC_MAY_LOSE_QUALITY)

static const tunable GRAPHS[] = {
    {"ep-option.enable_cuda_graph", "0", "1", CUDA, .needs = OSC_CAN_BE_CAPTURED},
    {"ep-option.trt_cuda_graph_enable", "0", "1", TENSORRT, "1.16", .needs = OSC_CAN_BE_CAPTURED},
    {0},
};

/* The bits of sdpa_kernel are 1 for Flash, 2 for memory-efficient attention, 8 for cuDNN and 16 for
 * the unfused form. Any value also lifts the least lengths that the first two otherwise need.
 * From 1.20 cuDNN's frontend runs no search, so only its fallback mode, DEFAULT, is worth leaving.
 */
static const tunable FOR_SPEED[] = {
    {"config.session.intra_op.allow_spinning", "1", "0", IN_POOL},
    {"config.session.set_denormal_as_zero", "0", "1", ON_CPU},
    {"ep-option.trt_fp16_enable", "", "1", TENSORRT, LOSSY},
    {"ep-option.use_tf32", "1", "", CUDA, "1.18", LOSSY},
    {"ep-option.prefer_nhwc", "0", "1", CUDA, .needs = OSC_SUITS_NHWC},
    {"env.ORT_ENABLE_XQA", "", "1", CUDA, "1.24", "1.28", OSC_SUITS_XQA, NULL},
    {"ep-option.sdpa_kernel", "", "3 10 2", CUDA, "1.19", .needs = OSC_HAS_ATTENTION_16},
    {"ep-option.sdpa_kernel", "", "2 16", CUDA, "1.19", .needs = OSC_HAS_ATTENTION_32},
    {"opt-level", "all", "extended", ON_CPU},
    {"opt-level", "all", "basic", .needs = 0},
    {"ep-option.cudnn_conv_use_max_workspace", "0", "1", CUDA, .before = "1.14", OSC_HAS_CONVS},
    {"ep-option.cudnn_conv_use_max_workspace", "1", "", CUDA, "1.14", .needs = OSC_HAS_CONVS},
    {"ep-option.cudnn_conv_algo_search", "EXHAUSTIVE", "HEURISTIC", CUDA, .before = "1.20",
     OSC_HAS_CONVS},
    {"ep-option.cudnn_conv_algo_search", "EXHAUSTIVE", "", CUDA, "1.20", .needs = OSC_HAS_CONVS},
    {"ep-option.cudnn_conv1d_pad_to_nc1d", "0", "1", CUDA, .needs = OSC_HAS_CONVS_1D},
    {"ep-option.fuse_conv_bias", "0", "1", CUDA, "1.20", .needs = OSC_HAS_CONVS},
    {"ep-option.trt_builder_optimization_level", "3", "5", TENSORRT, .since = "1.15"},
    {"ep-option.tunable_op_enable", "0", "1", "ROCM", "1.16",
     .with = "ep-option.tunable_op_tuning_enable=1"},
    {"ep-option.miopen_conv_exhaustive_search", "0", "1", "ROCM", "1.16", .needs = OSC_HAS_CONVS},
    {"ep-option.preferredLayout", "NHWC", "NCHW", "WebGPU", "1.22", .needs = OSC_HAS_CONVS},
    {"ep-option.validationMode", "", "disabled", "WebGPU", .since = "1.22"},
    {"ep-option.storageBufferCacheMode", "bucket", "simple", "WebGPU", .since = "1.22"},
    {"config.session.dynamic_block_base", "0", "4", IN_POOL},
    {"execution-mode", "sequential", "parallel", ON_CPU},
    {"arena", "on", "off", ON_CPU},
    {"memory-pattern", "on", "off", ON_CPU},
    {"config.session.disable_prepacking", "0", "", ON_CPU},
    {0},
};

static const tunable FOR_LOAD[] = {
    {"opt-level", "all", "none basic", .needs = 0},
    {"opt-level", "all", "extended", ON_CPU},
    {"config.session.disable_prepacking", "0", "1", ON_CPU},
    {"ep-option.cudnn_conv_algo_search", "EXHAUSTIVE", "HEURISTIC", CUDA, .before = "1.20",
     OSC_HAS_CONVS},
    {"config.session.use_device_allocator_for_initializers", "0", "1", .needs = 0},
    {0},
};

/* Of two that save the same, the first stays, so those that cost more time come later. */
static const tunable FOR_MEMORY[] = {
    {"memory-pattern", "on", "off", .needs = 0},
    {"config.session.use_device_allocator_for_initializers", "0", "1", .needs = 0},
    {"arena", "on", "off", ON_CPU},
    {"config.session.disable_prepacking", "0", "1", ON_CPU},
    {"opt-level", "all", "extended none", .needs = 0},
    {0},
};

/* `with` is optional. */
static void add_once(osc_arena *arena, osc_setting_groups *groups, const char *setting,
                     const char *with)
{
    for (size_t i = 0; i < groups->len; i++)
        if (osc_same(groups->at[i].at[0], setting))
            return;
    osc_texts group = {0};
    if (OSC_PUSH(arena, group, setting) && (!with || OSC_PUSH(arena, group, with)))
        OSC_PUSH(arena, *groups, group);
}

osc_setting_groups osc_tune_threads(osc_arena *arena, const osc_tune_target *target, int cores)
{
    osc_setting_groups groups = {0};
    int half = cores / 2;
    for (int count = cores; count >= 1 && target->traits & OSC_HAS_CPU_WORK; count--)
        if (count != target->setup.threads &&
            (count == cores || count == half || !(count & (count - 1))))
            add_once(arena, &groups, osc_arena_printf(arena, "threads=%d", count), NULL);
    return groups;
}

static const char *in_effect(const osc_setup *setup, const tunable *k)
{
    static const char *const levels[] = {"none", "basic", "extended", "layout"};
    if (strchr(k->key, '.')) {
        const osc_texts *pairs = osc_starts(k->key, "config.") ? &setup->config
                                 : osc_starts(k->key, "env.")  ? &setup->environment
                                                               : &setup->ep_options;
        const char *value = osc_pair_value(pairs, strchr(k->key, '.') + 1, k->usual);
        return osc_among(value, "true True") ? "1" : osc_among(value, "false False") ? "0" : value;
    }
    if (osc_same(k->key, "opt-level"))
        return (size_t)setup->opt_level < OSC_COUNT_OF(levels) ? levels[setup->opt_level]
                                                               : k->usual;
    bool changed = osc_same(k->key, "arena")            ? setup->no_arena
                   : osc_same(k->key, "memory-pattern") ? setup->no_memory_pattern
                                                        : setup->parallel;
    return changed ? k->others : k->usual;
}

static bool applies(const tunable *k, const osc_tune_target *target)
{
    const osc_setup *setup = &target->setup;
    bool genai_lacks_it = setup->genai && osc_same(k->key, "execution-mode");
    bool is_in_release = (!k->since || osc_version_compare(target->version, k->since) >= 0) &&
                         (!k->before || osc_version_compare(target->version, k->before) < 0);
    bool is_of_provider =
        !k->provider ||
        (setup->ep && osc_same_provider(osc_provider_append_name(setup->ep), k->provider));
    return !genai_lacks_it && is_in_release && is_of_provider && !(k->needs & ~target->traits);
}

static osc_setting_groups groups_of(osc_arena *arena, const tunable *table,
                                    const osc_tune_target *target)
{
    osc_setting_groups groups = {0};
    for (const tunable *k = table; k->key; k++) {
        const char *at =
            applies(k, target) ? osc_arena_printf(arena, "%s %s", k->usual, k->others) : "";
        for (osc_str value; *at; at += value.len + (at[value.len] == ' ')) {
            value = (osc_str){at, strcspn(at, " ")};
            if (value.len && !osc_str_equal(value, osc_str_of(in_effect(&target->setup, k))))
                add_once(arena, &groups,
                         osc_arena_printf(arena, "%s=%.*s", k->key, (int)value.len, at),
                         osc_str_among(value, k->others) ? k->with : NULL);
        }
    }
    return groups;
}

osc_setting_groups osc_tune_graph(osc_arena *arena, const osc_tune_target *target)
{
    return groups_of(arena, GRAPHS, target);
}

osc_setting_groups osc_tune_settings(osc_arena *arena, osc_goal goal, const osc_tune_target *target)
{
    const tunable *table = goal == OSC_GOAL_LOAD     ? FOR_LOAD
                           : goal == OSC_GOAL_MEMORY ? FOR_MEMORY
                                                     : FOR_SPEED;
    return groups_of(arena, table, target);
}

bool osc_lowers_precision(const osc_setup *setup, const osc_setup *start)
{
    for (const tunable *k = FOR_SPEED; k->key; k++)
        if (k->needs & OSC_MAY_LOSE_QUALITY && !osc_same(in_effect(setup, k), in_effect(start, k)))
            return true;
    return false;
}
