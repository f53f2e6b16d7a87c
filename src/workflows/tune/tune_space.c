/* The tables of what is worth a try, most promising first. */
#include "workflows/tune/tune_space.h"

#include "base/provider.h"
#include "base/version.h"

typedef struct {
    const char *key, *usual, *others; /* `others` is a list such as "0 1" */
    const char *provider;             /* NULL for any */
    const char *since;
    bool needs_pool;
} tunable;

static const tunable FOR_SPEED[] = {
    {"config.session.intra_op.allow_spinning", "1", "0", NULL, "1.13", true},
    {"config.session.set_denormal_as_zero", "0", "1", NULL, "1.13", false},
    {"opt-level", "all", "extended basic", NULL, "1.13", false},
    {"ep-option.cudnn_conv_use_max_workspace", "", "0 1", "CUDA", "1.13", false},
    {"ep-option.cudnn_conv_algo_search", "EXHAUSTIVE", "HEURISTIC", "CUDA", "1.13", false},
    {"ep-option.cudnn_conv1d_pad_to_nc1d", "0", "1", "CUDA", "1.13", false},
    {"ep-option.prefer_nhwc", "0", "1", "CUDA", "1.17", false},
    {"ep-option.fuse_conv_bias", "0", "1", "CUDA", "1.20", false},
    {"ep-option.trt_builder_optimization_level", "3", "5", "TensorRT", "1.15", false},
    {"ep-option.tunable_op_enable", "0", "1", "ROCM", "1.16", false},
    {"ep-option.miopen_conv_exhaustive_search", "0", "1", "ROCM", "1.16", false},
    {"ep-option.preferredLayout", "NHWC", "NCHW", "WebGPU", "1.22", false},
    {"ep-option.validationMode", "", "disabled", "WebGPU", "1.22", false},
    {"ep-option.storageBufferCacheMode", "bucket", "simple", "WebGPU", "1.22", false},
    {"config.session.dynamic_block_base", "0", "4", NULL, "1.13", true},
    {"execution-mode", "sequential", "parallel", NULL, "1.13", false},
    {"arena", "on", "off", NULL, "1.13", false},
    {"memory-pattern", "on", "off", NULL, "1.13", false},
    {"config.session.disable_prepacking", "0", "", NULL, "1.13", false},
    {0},
};

static const tunable FOR_LOAD[] = {
    {"opt-level", "all", "none basic extended", NULL, "1.13", false},
    {"config.session.disable_prepacking", "0", "1", NULL, "1.13", false},
    {"ep-option.cudnn_conv_algo_search", "EXHAUSTIVE", "HEURISTIC", "CUDA", "1.13", false},
    {"config.session.use_device_allocator_for_initializers", "0", "1", NULL, "1.13", false},
    {0},
};

/* Of two that save the same, the first stays, so those that cost more time come later. */
static const tunable FOR_MEMORY[] = {
    {"memory-pattern", "on", "off", NULL, "1.13", false},
    {"config.session.use_device_allocator_for_initializers", "0", "1", NULL, "1.13", false},
    {"arena", "on", "off", NULL, "1.13", false},
    {"config.session.disable_prepacking", "0", "1", NULL, "1.13", false},
    {"opt-level", "all", "extended none", NULL, "1.13", false},
    {0},
};

osc_texts osc_tune_threads(osc_arena *arena, const osc_setup *setup, int cores)
{
    osc_texts settings = {0};
    int half = cores / 2;
    for (int count = cores; count >= 1; count--)
        if (count != setup->threads && (count == cores || count == half || !(count & (count - 1))))
            OSC_PUSH(arena, settings, osc_arena_printf(arena, "threads=%d", count));
    return settings;
}

static const char *in_effect(const osc_setup *setup, const tunable *k)
{
    static const char *const levels[] = {"none", "basic", "extended", "layout"};
    if (strchr(k->key, '.'))
        return osc_pair_value(*k->key == 'c' ? &setup->config : &setup->ep_options,
                              strchr(k->key, '.') + 1, k->usual);
    if (osc_same(k->key, "opt-level"))
        return (size_t)setup->opt_level < OSC_COUNT_OF(levels) ? levels[setup->opt_level]
                                                               : k->usual;
    bool changed = osc_same(k->key, "arena")            ? setup->no_arena
                   : osc_same(k->key, "memory-pattern") ? setup->no_memory_pattern
                                                        : setup->parallel;
    return changed ? k->others : k->usual;
}

osc_texts osc_tune_settings(osc_arena *arena, osc_goal goal, const osc_setup *setup,
                            const char *version, int cores)
{
    osc_texts settings = {0};
    const tunable *table = goal == OSC_GOAL_LOAD     ? FOR_LOAD
                           : goal == OSC_GOAL_MEMORY ? FOR_MEMORY
                                                     : FOR_SPEED;
    for (const tunable *k = table; k->key; k++) {
        bool genai_lacks_it = setup->genai && osc_same(k->key, "execution-mode");
        if (genai_lacks_it || osc_version_compare(version, k->since) < 0 ||
            (k->needs_pool && (setup->threads ? setup->threads : cores) == 1) ||
            (k->provider && !(setup->ep && osc_same_provider(setup->ep, k->provider))))
            continue;
        const char *at = osc_arena_printf(arena, "%s %s", k->usual, k->others);
        for (osc_str value; *at; at += value.len + (at[value.len] == ' ')) {
            value = (osc_str){at, strcspn(at, " ")};
            if (value.len && !osc_str_equal(value, osc_str_of(in_effect(setup, k))))
                OSC_PUSH(arena, settings,
                         osc_arena_printf(arena, "%s=%.*s", k->key, (int)value.len, at));
        }
    }
    return settings;
}
