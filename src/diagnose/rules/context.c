/* What a rule calls to collect its suspects, word its message and raise a finding. */
#include "diagnose/rules/context.h"

#include "base/provider.h"
#include "base/sort.h"
#include "diagnose/output_name.h"
#include "os/path.h"
#include "os/shell.h"

#include <ctype.h>

#define HIGH_SHARE 0.20
#define MEDIUM_SHARE 0.05
#define LEAST_SHARE 0.01

void osc_suspect(osc_diagnosis *c, osc_suspects *suspects, const osc_step *step, double part)
{
    if (!step || osc_is_explained(c, step))
        return;
    if (!suspects->listed && !(suspects->listed = OSC_NEW(c->arena, bool, c->steps->count)))
        return;
    bool *listed = &suspects->listed[step - c->steps->steps];
    if (*listed || !OSC_PUSH(c->arena, suspects->steps, step))
        return;
    *listed = true;
    suspects->ns += part * step->ns;
    suspects->calls += step->cost.calls;
    suspects->bytes += fmax(part * step->cost.bytes, 0);
    suspects->has_launches |= step->only_launch && step->kind != OSC_OP_COPY;
}

bool osc_matters(const osc_diagnosis *c, const osc_suspects *suspects)
{
    if (!suspects->has_launches)
        return suspects->steps.len && suspects->ns >= LEAST_SHARE * c->steps->run_ns;
    double calls = 0, bytes = 0;
    OSC_EACH_STEP (c->steps, step) {
        calls += step->cost.calls;
        bytes += fmax(step->cost.bytes, 0);
    }
    return suspects->calls >= LEAST_SHARE * calls || suspects->bytes > LEAST_SHARE * bytes;
}

void osc_name_once(osc_diagnosis *c, osc_texts *words, const char *word)
{
    for (size_t i = 0; i < words->len; i++)
        if (osc_same(words->at[i], word))
            return;
    if (*word)
        OSC_PUSH(c->arena, *words, word);
}

static bool is_larger(const void *context, uint32_t a, uint32_t b)
{
    const double *sizes = context;
    return sizes[a] > sizes[b];
}

/* The suspects' operators or names, with the most time first. */
static osc_texts ranked_names(osc_diagnosis *c, const osc_suspects *suspects, bool of_ops)
{
    osc_intern ids = {.arena = c->arena};
    double *sizes = OSC_NEW(c->arena, double, suspects->steps.len);
    osc_ids order = {0};
    osc_texts names = {0};
    for (size_t i = 0; sizes && i < suspects->steps.len; i++) {
        const osc_step *step = suspects->steps.at[i];
        uint32_t id = osc_intern_add(&ids, osc_str_of(of_ops ? step->op : step->name));
        if (id == OSC_NONE)
            return names;
        if (id == order.len)
            OSC_PUSH(c->arena, order, id);
        sizes[id] += step->ns;
    }
    osc_sort_ids(c->arena, &order, is_larger, sizes);
    for (size_t i = 0; i < order.len; i++)
        OSC_PUSH(c->arena, names, osc_intern_text(&ids, order.at[i]));
    return names;
}

const char *osc_say_list(osc_diagnosis *c, const osc_texts *words)
{
    enum { MOST_WORDS = 3 };
    osc_buf text = {.arena = c->arena};
    size_t shown = words->len > MOST_WORDS + 1 ? MOST_WORDS : words->len;
    for (size_t i = 0; i < shown; i++)
        osc_buf_join(&text, i + 1 == words->len ? " and " : ", ", words->at[i]);
    if (shown < words->len)
        osc_buf_printf(&text, " and %zu more", words->len - shown);
    return osc_buf_string(&text);
}

const char *osc_say_ops(osc_diagnosis *c, const osc_suspects *suspects)
{
    osc_texts ops = ranked_names(c, suspects, true);
    return osc_say_list(c, &ops);
}

const char *osc_say_quoted(osc_diagnosis *c, const char *raw)
{
    osc_buf text = {.arena = c->arena};
    osc_buf_text(&text, "\"");
    for (const char *at = raw; *at; at++) {
        if (*at == '"' || *at == '\\' || (unsigned char)*at < ' ')
            osc_buf_printf(&text, "\\x%02x", *at);
        else
            osc_buf_add(&text, at, 1);
    }
    osc_buf_text(&text, "\"");
    return osc_buf_string(&text);
}

static bool is_one_of_several(const osc_diagnosis *c)
{
    return c->label != OSC_NONE && c->timeline && osc_trace_has_several_models(c->timeline->trace);
}

/* A capture knows its sessions' files. Where nothing tells, a placeholder. */
static const char *model_path(const osc_diagnosis *c)
{
    if (c->facts->source)
        return c->facts->source->path;
    const osc_model_time *models = c->facts->application.models;
    const char *path = models && c->label != OSC_NONE ? models[c->label].path : NULL;
    bool is_absolute = path && (*path == '/' || osc_path_is_from_windows(path));
    if (is_absolute && !c->timeline->trace->sessions.at[0].part.in_browser)
        return path;
    return is_one_of_several(c) ? "MODEL.onnx" : "model.onnx";
}

/* What begins the name of a file that a fix writes, so that one model's does not replace another's.
 */
static const char *output_prefix(osc_diagnosis *c)
{
    if (!is_one_of_several(c))
        return "";
    osc_buf prefix = {.arena = c->arena};
    for (const char *at = osc_trace_label(c->timeline->trace, c->label); *at; at++) {
        if (osc_starts(at, ".onnx"))
            at += strlen(".onnx") - 1;
        else if (isalnum((unsigned char)*at) || *at == '_' || (unsigned char)*at > 127)
            osc_buf_add(&prefix, at, 1);
        else if (prefix.len && prefix.at[prefix.len - 1] != '-')
            osc_buf_text(&prefix, "-");
    }
    return prefix.len ? osc_say(c, "%s.", osc_buf_string(&prefix)) : "";
}

const char *osc_say_model(osc_diagnosis *c)
{
    return osc_say_quoted(c, model_path(c));
}

const char *osc_say_session(osc_diagnosis *c, const char *provider, const char *const *more)
{
    osc_texts pairs = {0};
    if (c->live && osc_same_provider(c->live->provider, provider))
        pairs = c->live->ep_options;
    for (; *more; more++)
        pairs = osc_with_pair(c->arena, pairs, *more);
    osc_buf members = {.arena = c->arena};
    for (size_t i = 0; i < pairs.len; i++) {
        int key_len = (int)strcspn(pairs.at[i], "=");
        osc_buf_join(&members, ", ", osc_say_quoted(c, osc_say(c, "%.*s", key_len, pairs.at[i])));
        osc_buf_printf(&members, ": %s", osc_say_quoted(c, pairs.at[i] + key_len + 1));
    }
    osc_buf code = {.arena = c->arena};
    if (c->live && c->live->needs_preload)
        osc_buf_text(&code, "onnxruntime.preload_dlls()\n");
    /* Python leaves to the CPU what TensorRT declines, unless CUDA is listed too. */
    osc_buf_printf(&code,
                   "providers = [(\"%sExecutionProvider\", {%s})%s]\n"
                   "session = onnxruntime.InferenceSession(%s, options, providers=providers)",
                   provider, osc_buf_string(&members),
                   osc_same_provider(provider, "TensorRT") ? ", \"CUDAExecutionProvider\"" : "",
                   osc_say_model(c));
    bool replays = osc_pair_is_on(&pairs, "enable_cuda_graph") ||
                   osc_pair_is_on(&pairs, "trt_cuda_graph_enable");
    if (replays && c->live && !c->live->generates)
        osc_buf_printf(&code, "\n%s", osc_replay_as_python(c->arena, &pairs));
    return osc_buf_string(&code);
}

const char *osc_say_trial(osc_diagnosis *c, const osc_device_trial *trial)
{
    return osc_say(c, "a run took %s in place of %s, with the same outputs",
                   osc_show_time(trial->ratio.value * trial->usual_ns).text,
                   osc_show_time(trial->usual_ns).text);
}

const char *osc_say_operand(osc_diagnosis *c)
{
    return osc_shell_word(c->arena, model_path(c));
}

const char *osc_say_conditions(osc_diagnosis *c, const char *varied)
{
    osc_buf text = {.arena = c->arena};
    const char *left_out = varied ? osc_say(c, " %s ", varied) : NULL;
    for (size_t i = 0; c->live && i < c->live->conditions.len; i++)
        if (!left_out || !osc_starts(c->live->conditions.at[i], left_out))
            osc_buf_text(&text, c->live->conditions.at[i]);
    return osc_buf_string(&text);
}

const char *osc_say_optimize_with(osc_diagnosis *c, const char *flags)
{
    const char *folder = c->live ? c->live->folder : NULL, *input = folder ? folder : model_path(c);
    const char *output = osc_optimized_name(c->arena, input, folder != NULL, output_prefix(c));
    return osc_say(c, "ortscope optimize %s %s%s%s", osc_shell_word(c->arena, input), output, flags,
                   osc_say_conditions(c, NULL));
}

const char *osc_say_optimize(osc_diagnosis *c, const osc_remedy *remedy)
{
    bool needs_allowing = osc_rewrites[osc_rewrite_find(osc_str_of(remedy->name))]->changes;
    return osc_say_optimize_with(c, needs_allowing ? osc_say(c, " --allow %s", remedy->name) : "");
}

const char *osc_say_obstacle(osc_diagnosis *c, const osc_remedy *remedy)
{
    return osc_say(c, "The %s rewrite does not apply: %s.", remedy->name, remedy->obstacle);
}

const char *osc_say_rewrite_fix(osc_diagnosis *c, const osc_remedy *remedy, const char *lead,
                                const char *by_hand)
{
    if (remedy->kind == OSC_REMEDY_SETTING)
        return "The model has ortscope's operators, but they ran as their standard ONNX functions. "
               "Leave out --kernels off, and load the library in your own program:\n"
               "options.register_custom_ops_library(ortscope.ops_library())";
    if (remedy->applies == OSC_DOES_NOT_APPLY)
        return osc_say(c, "%s %s", by_hand, osc_say_obstacle(c, remedy));
    return osc_say(c, "%s:\n%s", lead, osc_say_optimize(c, remedy));
}

/* ONNX Runtime marks the nodes that it takes from a function, and a rewrite names those it makes.
 */
static bool replaces_kernel_of(const osc_step *step, const char *rewrite)
{
    return step->on_cpu && osc_starts(step->name, "_inlfunc_") && strstr(step->name, rewrite);
}

osc_remedy osc_rewrite_remedy(osc_diagnosis *c, const char *rewrite, const osc_suspects *suspects,
                              const char *ops)
{
    osc_rewrite_targets targets = {0};
    for (size_t i = 0; i < suspects->steps.len; i++)
        if (replaces_kernel_of(suspects->steps.at[i], rewrite))
            return osc_setting_remedy("kernels");
    for (size_t i = 0; i < suspects->steps.len; i++)
        if (!ops || osc_step_is(suspects->steps.at[i], ops))
            OSC_PUSH(c->arena, targets.places, suspects->steps.at[i]->place);
    return osc_matcher_judge(c->matcher, rewrite, &targets);
}

void osc_prefer_rewrite(osc_diagnosis *c, const char *rewrite, const char *lead,
                        osc_finding_draft *draft)
{
    osc_remedy remedy = osc_rewrite_remedy(c, rewrite, draft->suspects, NULL);
    if (remedy.applies == OSC_APPLIES) {
        draft->remedy = remedy;
        draft->fix = osc_say_rewrite_fix(c, &remedy, lead, "");
    }
}

/* A decode step is made again for every token, and any other phase once. */
static double share_of_generation(const osc_diagnosis *c, double at_stake_ns)
{
    const osc_live *live = c->live;
    if (!live || !live->generates)
        return NAN;
    bool decodes = c->steps->phase && osc_same(c->steps->phase, "decode");
    return at_stake_ns * (decodes ? (double)live->decode_steps : 1) / live->generation_ns;
}

/* A model that runs seldom matters little to the program, however much of its run is at stake. */
static double share_of_program(const osc_diagnosis *c, const osc_finding *finding)
{
    const osc_application *application = &c->facts->application;
    if (!finding->session || !osc_trace_has_several_models(c->timeline->trace))
        return NAN;
    uint32_t label = osc_intern_find(&c->timeline->trace->labels, osc_str_of(finding->session));
    const osc_model_time *model = &application->models[label];
    double runs = (double)(finding->phase ? c->steps->tally.runs : model->runs);
    return finding->at_stake_ns * runs * model->time_ns / model->sum_ns /
           osc_application_ns(application);
}

void osc_raise(osc_diagnosis *c, const osc_finding_draft *draft)
{
    static const osc_suspects nobody;
    const osc_suspects *suspects = draft->suspects ? draft->suspects : &nobody;
    bool is_measured = !draft->unmeasured && suspects->steps.len && !suspects->has_launches;
    double at_stake_ns = draft->at_stake_ns > 0 ? draft->at_stake_ns
                         : is_measured          ? suspects->ns
                                                : NAN;
    double run_ns = draft->run_ns > 0 ? draft->run_ns : c->steps->run_ns;
    bool of_phase = c->rule->each_phase || c->rule->each_model || suspects->steps.len ||
                    c->timeline->trace->labels.keys.len == 1;
    osc_finding finding = {
        .rule = c->rule,
        .phase = c->rule->each_phase ? c->steps->phase : NULL,
        .session = draft->session ? draft->session
                   : of_phase     ? osc_trace_label(c->timeline->trace, c->label)
                                  : NULL,
        .message = draft->message,
        .fix = draft->fix,
        .remedy = draft->remedy,
        .ops = draft->ops,
        .nodes = draft->nodes,
        .at_stake_ns = at_stake_ns > run_ns ? run_ns : at_stake_ns,
    };
    finding.share = finding.at_stake_ns / run_ns;
    /* The host's times on a device cannot be corrected one by one, so only their share is kept. */
    if (c->steps->only_launches && !(draft->run_ns > 0) && c->steps->unprofiled_ns > 0)
        finding.at_stake_ns = finding.share * fmin(c->steps->unprofiled_ns, run_ns);
    finding.generation_share = share_of_generation(c, finding.at_stake_ns);
    finding.program_share = share_of_program(c, &finding);
    osc_severity by_share = finding.share >= HIGH_SHARE     ? OSC_HIGH
                            : finding.share >= MEDIUM_SHARE ? OSC_MEDIUM
                                                            : OSC_INFO;
    finding.severity = draft->inherent ? OSC_INFO : OSC_MAX(by_share, draft->least);
    osc_texts ops = ranked_names(c, suspects, true), nodes = ranked_names(c, suspects, false);
    for (size_t i = 0; i < ops.len; i++)
        osc_name_once(c, &finding.ops, ops.at[i]);
    for (size_t i = 0; i < nodes.len; i++)
        OSC_PUSH(c->arena, finding.nodes, nodes.at[i]);
    for (size_t i = 0; i < suspects->steps.len; i++)
        c->explained[suspects->steps.at[i] - c->steps->steps] = true;
    OSC_PUSH(c->arena, *c->findings, finding);
}

bool osc_was_raised(const osc_diagnosis *c, const char *id, osc_severity least)
{
    const char *label = osc_trace_label(c->timeline->trace, c->label);
    for (size_t i = 0; i < c->findings->len; i++) {
        const osc_finding *f = &c->findings->at[i];
        bool is_of_another = (f->rule->each_phase || f->rule->each_model) && f->session != label;
        if (osc_same(f->rule->id, id) && f->severity >= least && !is_of_another)
            return true;
    }
    return false;
}
