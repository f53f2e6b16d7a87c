/* What may have made a build slow: the tables of defaults, and the optimizers that differ. */
#include "workflows/bisect/stages.h"

#include "base/provider.h"
#include "base/version.h"
#include "io/file.h"
#include "os/machine.h"

#define DISABLE "config.optimization.disable_specified_optimizers"
#define DISABLE_SINCE "1.19"

/* From ONNX Runtime's release notes, and its pull request 19470. */
static const struct {
    const char *release, *provider;
    const char *before, *after; /* the setting that gives each behaviour, or NULL */
    const char *change;
} changes[] = {
    {"1.14", "CUDA", "ep-option.cudnn_conv_use_max_workspace=0",
     "ep-option.cudnn_conv_use_max_workspace=1",
     "the default of cudnn_conv_use_max_workspace went from 0 to 1"},
    {"1.20", "CUDA", "ep-option.fuse_conv_bias=1", NULL,
     "Conv stopped fusing its bias unless fuse_conv_bias is 1"},
};

/* The documented defaults, which a local build may have changed. */
static const struct {
    const char *provider, *setting;
} defaults[] = {
    {NULL, "config.session.disable_prepacking=0"},
    {NULL, "config.session.intra_op.allow_spinning=1"},
    {NULL, "config.session.force_spinning_stop=0"},
    {NULL, "config.session.disable_quant_qdq=0"},
    {NULL, "opt-level=all"},
    {"CUDA", "ep-option.cudnn_conv_algo_search=EXHAUSTIVE"},
    {"CUDA", "ep-option.use_tf32=1"},
    {"CUDA", "ep-option.do_copy_in_default_stream=1"},
    {"CUDA", "ep-option.prefer_nhwc=0"},
};

static bool uses(const osc_setup *setup, const char *provider)
{
    return !provider || (setup->ep && osc_same_provider(setup->ep, provider));
}

/* No default matters where the user has made the choice. */
static bool is_chosen(const osc_setup *setup, const char *setting)
{
    if (osc_starts(setting, "opt-level="))
        return setup->opt_level >= 0;
    const osc_texts *pairs = osc_starts(setting, "config.") ? &setup->config : &setup->ep_options;
    const char *pair = setting + strcspn(setting, ".") + 1;
    bool chosen = false;
    for (size_t i = 0; i < pairs->len; i++)
        chosen |= strncmp(pairs->at[i], pair, strcspn(pair, "=") + 1) == 0;
    return chosen;
}

static void suspect(osc_bisect_result *b, const char *setting, const char *reason, bool on_good)
{
    for (size_t i = 0; i < b->experiments.len; i++)
        if (osc_same(b->experiments.at[i].setting, setting))
            return;
    OSC_PUSH(
        &b->workspace->arena, b->experiments,
        (osc_experiment){
            .setting = setting, .reason = reason, .on_good = on_good, .ratio = OSC_NO_INTERVAL});
}

static bool is_since(const osc_build *build, const char *release)
{
    return osc_version_at_least(build->candidate->row.version, release);
}

/* Builds from between two releases all carry the number of the later one. */
static bool spans(const osc_bisect_result *b, const char *release)
{
    const char *series = osc_arena_printf(&b->workspace->arena, "%s.", release);
    return is_since(b->good, release) != is_since(b->bad, release) ||
           (!osc_is_release(b->good->name) && osc_starts(b->good->candidate->row.version, series));
}

osc_status osc_suspect_changed_defaults(osc_bisect_result *b, osc_error *err)
{
    osc_arena *arena = &b->workspace->arena;
    const osc_setup *setup = &b->request->run.setup;
    for (size_t i = 0; i < OSC_COUNT_OF(changes); i++) {
        const char *release = changes[i].release;
        const char *setting = is_since(b->bad, release) ? changes[i].before : changes[i].after;
        if (setting && uses(setup, changes[i].provider) && spans(b, release) &&
            !is_chosen(setup, setting))
            suspect(b, setting, osc_arena_printf(arena, "%s in %s", changes[i].change, release),
                    false);
    }
    /* A pool of a given size is not pinned. Its default size is the cores, not the hyperthreads. */
    int cpus = osc_machine_detect("").allowed_cpus;
    for (int half = 0; half < 2 && cpus > 1 && !setup->threads && spans(b, "1.14"); half++)
        suspect(b, osc_arena_printf(arena, "threads=%d", cpus >> half),
                "the default thread pool changed in 1.14, which pins it to cores", false);
    for (size_t i = 0; i < b->request->tries.len; i++)
        suspect(
            b, b->request->tries.at[i],
            osc_arena_printf(arena, "the builds differ unless %s is set", b->request->tries.at[i]),
            false);
    return osc_arena_status(arena, err);
}

osc_status osc_suspect_other_defaults(osc_bisect_result *b, osc_error *err)
{
    osc_arena *arena = &b->workspace->arena;
    for (size_t i = 0; i < OSC_COUNT_OF(defaults); i++) {
        const char *setting = defaults[i].setting, *dot = strchr(setting, '.');
        if (uses(&b->request->run.setup, defaults[i].provider) &&
            !is_chosen(&b->request->run.setup, setting))
            suspect(b, setting,
                    osc_arena_printf(arena, "%s lacks the documented default %s", b->bad->name,
                                     dot ? dot + 1 : setting),
                    false);
    }
    return osc_arena_status(arena, err);
}

static bool has(const osc_texts *names, const char *name)
{
    for (size_t i = 0; i < names->len; i++)
        if (osc_same(names->at[i], name))
            return true;
    return false;
}

/* Those that changed the graph, by ORT's log. Old releases log none. */
static osc_status read_optimizers(osc_workspace *workspace, const osc_candidate *candidate,
                                  osc_texts *out, osc_error *err)
{
    static const char opening[] = "GraphTransformer ", closing[] = " modified: 1";
    osc_setup setup = candidate->run.setup;
    setup.optimized_path = osc_null_device;
    osc_client client;
    osc_status status = osc_client_start(&client, workspace, candidate->row.variant.runtime, err);
    /* The log is whole even where the graph then cannot be saved. */
    if (status == OSC_OK && osc_client_open(&client, &setup, err) != OSC_OK)
        status = osc_task_check(workspace->task, err);
    osc_process_stop(&client.process, 0, NULL);
    OSC_TRY(status);
    osc_str log;
    OSC_TRY(osc_file_map(client.log_path, SIZE_MAX, &log, err));
    const char *text = osc_str_copy(&workspace->arena, log);
    osc_file_unmap(log);
    for (const char *at = text; (at = strstr(at, opening));) {
        at += strlen(opening);
        osc_str word = {at, strcspn(at, " \n")};
        const char *name =
            osc_starts(at + word.len, closing) ? osc_str_copy(&workspace->arena, word) : NULL;
        if (name && !has(out, name))
            OSC_PUSH(&workspace->arena, *out, name);
    }
    return osc_arena_status(&workspace->arena, err);
}

static void suspect_optimizer(osc_bisect_result *b, const char *name, const char *what,
                              bool on_good)
{
    osc_arena *arena = &b->workspace->arena;
    const char *setting = osc_arena_printf(arena, DISABLE "=%s", name);
    if (is_since(on_good ? b->good : b->bad, DISABLE_SINCE) &&
        !is_chosen(&b->request->run.setup, setting))
        suspect(
            b, setting,
            osc_arena_printf(arena, "the graph optimizer %s %s in %s", name, what, b->bad->name),
            on_good);
}

osc_status osc_suspect_optimizers(osc_bisect_result *b, osc_error *err)
{
    osc_texts good = {0}, bad = {0};
    OSC_TRY(read_optimizers(b->workspace, b->good->candidate, &good, err));
    OSC_TRY(read_optimizers(b->workspace, b->bad->candidate, &bad, err));
    const osc_changes *found = &b->pair[1].changes;
    bool graph_differs = false;
    for (size_t i = 0; i < found->nodes.len; i++)
        graph_differs |= found->nodes.at[i].kind == OSC_CHANGE_GRAPH;
    for (size_t i = 0; i < bad.len; i++) {
        if (!has(&good, bad.at[i]))
            suspect_optimizer(b, bad.at[i], "changes this model", false);
        else if (found->kind == OSC_CHANGE_GRAPH)
            suspect_optimizer(b, bad.at[i], "gives a slower graph", false);
    }
    for (size_t i = 0; i < good.len; i++)
        if (!has(&bad, good.at[i]) && (bad.len || is_since(b->bad, DISABLE_SINCE)))
            suspect_optimizer(b, good.at[i], "does not change this model", true);

    static const char *const levels[] = {"none", "basic", "extended"};
    int level = b->request->run.setup.opt_level, count = (int)OSC_COUNT_OF(levels);
    level = level < 0 ? count : OSC_MIN(level, count);
    while (graph_differs && !is_since(b->bad, DISABLE_SINCE) && level-- > 0)
        suspect(b, osc_arena_printf(&b->workspace->arena, "opt-level=%s", levels[level]),
                osc_arena_printf(&b->workspace->arena,
                                 "a graph optimizer above the level %s gives a slower graph in %s",
                                 levels[level], b->bad->name),
                false);
    return osc_arena_status(&b->workspace->arena, err);
}
