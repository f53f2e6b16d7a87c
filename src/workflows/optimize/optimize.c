/* ortscope optimize: tries each rewrite on the best model so far, and keeps it if it gives the same
 * outputs and is faster. */
#include "workflows/optimize/optimizing.h"

#include "base/provider.h"
#include "model/onnx/model.h"
#include "runtime/our_ops.h"

#include <unistd.h>

#define TOLERANCE 1e-4

typedef struct {
    osc_optimizing o;
    osc_draft_model original, best;
    bool changed;   /* so that `best` is a draft of our own */
    bool only_last; /* some outputs hold only their last position */
    osc_optimize_result result;
} job;

static void close_draft(osc_draft_model *draft)
{
    if (draft->setup.model)
        unlink(draft->setup.model);
    osc_model_close(draft->model);
    osc_arena_free(&draft->arena);
    *draft = (osc_draft_model){0};
}

static osc_draft_model *best_of(job *j)
{
    return j->changed ? &j->best : &j->original;
}

static bool is_listed(const osc_texts *lists, const char *name)
{
    for (size_t i = 0; i < lists->len; i++)
        for (const char *at = lists->at[i]; *at; at += strcspn(at, ","), at += *at == ',')
            if (osc_str_among((osc_str){at, strcspn(at, ",")}, name))
                return true;
    return false;
}

static osc_status check_names(const osc_texts *lists, osc_arena *arena, osc_error *err)
{
    osc_buf names = {.arena = arena};
    for (size_t r = 0; r < osc_rewrite_count; r++)
        osc_buf_join(&names, " ", osc_rewrites[r]->name);
    for (size_t i = 0; i < lists->len; i++)
        for (const char *at = lists->at[i]; *at; at += strcspn(at, ","), at += *at == ',')
            if (!osc_str_among((osc_str){at, strcspn(at, ",")}, osc_buf_string(&names)))
                return OSC_FAIL(err, OSC_USAGE, "there is no rewrite \"%.*s\"; they are: %s",
                                (int)strcspn(at, ","), at, osc_buf_string(&names));
    return OSC_OK;
}

static osc_feed last_position(osc_arena *arena, osc_feed whole)
{
    osc_buf data = {.arena = arena};
    size_t rows = (size_t)whole.shape.dims[0], row_bytes = whole.data.len / OSC_MAX(rows, 1);
    size_t bytes = row_bytes / (size_t)whole.shape.dims[1];
    for (size_t row = 1; row <= rows; row++)
        osc_buf_add(&data, whole.data.at + row * row_bytes - bytes, bytes);
    int64_t *dims = osc_arena_copy(arena, whole.shape.dims, whole.shape.rank * sizeof *dims);
    if (dims && !arena->failed) {
        dims[1] = 1;
        whole.shape.dims = dims;
        whole.data = (osc_str){data.at, data.len};
    }
    return whole;
}

/* A mask of -inf makes a padded row NaN in some exports, and then any answer there will do. */
static void excuse_nans(const osc_feed *wanted, osc_feed *got)
{
    osc_dtype type = wanted->shape.type;
    if (!osc_dtype_is_float(type) || !osc_dtype_is_plain(type) || got->shape.type != type ||
        got->data.len != wanted->data.len)
        return;
    for (size_t i = 0; i < wanted->data.len / (osc_dtype_bits(type) / 8); i++)
        if (isnan(osc_element_get(type, wanted->data.at, i)))
            osc_element_set(type, (char *)got->data.at, i, NAN);
}

/* The worst over all samples. */
static osc_agreement agree(job *j, osc_feeds *expected, osc_feeds *got, bool only_last)
{
    osc_optimizing *o = &j->o;
    osc_arena *arena = &o->workspace->arena;
    osc_agreement worst = {.verdict = OSC_OUTPUTS_MATCH};
    for (size_t i = 0; i < o->samples.len; i++) {
        osc_feeds wanted = {0};
        const int64_t *padding = o->samples.at[i].step.padding;
        if (o->decoder) {
            osc_sample_blank(o->decoder, &o->samples.at[i], &expected[i]);
            osc_sample_blank(o->decoder, &o->samples.at[i], &got[i]);
        }
        for (size_t k = 0; k < expected[i].len; k++) {
            osc_feed feed = expected[i].at[k];
            bool shortened = only_last && k < got[i].len && osc_shape_dim(&feed.shape, 1) > 1 &&
                             osc_shape_dim(&got[i].at[k].shape, 1) == 1;
            feed = shortened ? last_position(arena, feed) : feed;
            if (k < got[i].len && (padding[0] || padding[1]))
                excuse_nans(&feed, &got[i].at[k]);
            OSC_PUSH(arena, wanted, feed);
        }
        osc_agreement one = osc_outputs_compare(arena, &wanted, &got[i], TOLERANCE);
        worst.broken |= one.broken || one.verdict == OSC_NOT_COMPARED;
        worst.max_abs_error = fmax(worst.max_abs_error, one.max_abs_error);
        worst.max_relative_error = fmax(worst.max_relative_error, one.max_relative_error);
        if (one.verdict != OSC_OUTPUTS_MATCH && !worst.difference) {
            worst.verdict = one.verdict;
            worst.difference =
                one.difference
                    ? osc_arena_printf(arena, "at %s, %s", o->samples.at[i].label, one.difference)
                    : "none is a tensor that could be compared";
        }
    }
    return worst;
}

static osc_status race(job *j, const osc_draft_model *before, const osc_draft_model *after,
                       const char *label, osc_comparison_row rows[2], osc_error *err)
{
    osc_optimizing *o = &j->o;
    for (int i = 0; i < 2; i++)
        rows[i] = (osc_comparison_row){
            .variant = {i ? label : "original", o->runtime, (i ? after : before)->setup,
                        o->decoder ? o->decoder->feeds : o->samples.at[0].feeds,
                        o->decoder ? &o->decoder->plan : NULL, o->peak_bytes},
            .source = OSC_FROM_MODEL,
            .path = i ? o->options->output_path : o->options->run.setup.model,
            .version = o->version,
            .batch = o->decoder != NULL,
            .agreement = OSC_NO_AGREEMENT};
    osc_race_rules rules = {o->options->run.schedule, o->options->margin,
                            .extends_if_promising = true};
    return osc_race(o->workspace,
                    (osc_variants){(osc_variant *[]){&rows[0].variant, &rows[1].variant}, 2, 2},
                    &rules, &j->result.other_cores, err);
}

/* Why a rewrite that has matches is not even tried, or NULL. */
static const char *obstacle(const job *j, const osc_scene *s)
{
    const osc_rewrite *rewrite = s->rewrite;
    if (rewrite->uses_kernels && !s->on_cpu)
        return "our kernels run on the CPU, so they would pull this work off the device";
    if (rewrite->cpu_only && !s->on_cpu)
        return "it helps only on the CPU";
    if (rewrite->uses_kernels && strverscmp(s->version, OSC_OPS_SINCE) < 0)
        return "our kernels need ONNX Runtime " OSC_OPS_SINCE " or later";
    if (rewrite->changes && !is_listed(&j->o.options->allow, rewrite->name))
        return osc_arena_printf(s->arena, "needs --allow %s, since %s", rewrite->name,
                                rewrite->changes);
    return NULL;
}

static void find_matches(osc_scene *s, osc_attempt *attempt)
{
    s->rewrite->find(s);
    if (s->model->opset < s->rewrite->least_opset &&
        (s->edit.patches.len > s->extra_patches || s->declined.len)) {
        s->declined.len = 0;
        osc_decline(s, "it needs opset %lld, and the model has %lld",
                    (long long)s->rewrite->least_opset, (long long)s->model->opset);
        return;
    }
    if (s->edit.patches.len > s->extra_patches && !osc_edit_settle(&s->edit)) {
        osc_decline(s, "its matches would make a cycle");
        return;
    }
    for (size_t i = 0; i < s->edit.patches.len; i++) {
        attempt->matches += !s->edit.patches.at[i]->dropped;
        if (s->edit.patches.at[i]->dropped)
            osc_decline(s, "%s", s->edit.patches.at[i]->dropped);
    }
    attempt->matches -= OSC_MIN(s->extra_patches, attempt->matches);
}

/* Fails with OSC_REFUSED and the reason if the draft is not to be kept. A model with our operators
 * must be right without them too. */
static osc_status check(job *j, const osc_scene *s, osc_draft_model *draft, osc_attempt *attempt,
                        osc_error *err)
{
    osc_optimizing *o = &j->o;
    const osc_rewrite *rewrite = s->rewrite;
    draft->setup = o->options->run.setup;
    OSC_TRY(osc_stage_draft(o, &draft->setup.model, err));
    osc_task_progress(o->workspace->task, "%s: checking the outputs", rewrite->name);
    OSC_TRY(osc_edit_save(&s->edit, draft->setup.model, err));
    OSC_TRY(osc_model_open(draft->setup.model, &draft->model, err));
    if (!(draft->outputs = OSC_NEW(&draft->arena, osc_feeds, o->samples.len)))
        return OSC_FAIL_MEMORY(err);
    for (int with_ours = !rewrite->uses_kernels; with_ours < 2; with_ours++) {
        if (with_ours)
            OSC_TRY(osc_setup_our_ops(o->workspace, draft->model, &draft->setup, err));
        osc_status status =
            osc_optimizing_run(o, &draft->setup, &o->samples, &draft->arena, draft->outputs, err);
        if (status == OSC_REFUSED)
            return OSC_FAIL(err, status, "the result does not run%s: %s",
                            with_ours ? "" : " without our kernels", err->message);
        OSC_TRY(status);
        attempt->agreement =
            agree(j, best_of(j)->outputs, draft->outputs, rewrite->keeps_last_position);
        /* What was allowed to change the numbers must still give numbers, and of the same shapes.
         */
        bool may_differ =
            rewrite->changes && !rewrite->keeps_last_position && !attempt->agreement.broken;
        if (attempt->agreement.difference && !may_differ)
            return OSC_FAIL(err, OSC_REFUSED, "the outputs differ: %s",
                            attempt->agreement.difference);
    }
    return OSC_OK;
}

static osc_status prove(job *j, const osc_scene *s, osc_draft_model *draft, osc_attempt *attempt,
                        osc_error *err)
{
    OSC_TRY(check(j, s, draft, attempt, err));
    if (j->o.options->keep_all) {
        attempt->reason = "--keep-all";
        return OSC_OK;
    }
    osc_comparison_row rows[2];
    OSC_TRY(race(j, best_of(j), draft, s->rewrite->name, rows, err));
    const osc_variant *e = &rows[1].variant;
    if (e->failure)
        return OSC_FAIL(err, OSC_REFUSED, "the result failed while it was timed: %s", e->failure);
    bool helps = false, hurts = false, same = true;
    for (int m = j->o.decoder != NULL; m < (j->o.decoder ? OSC_METRICS : 1); m++) {
        helps |= e->results[m].verdict == OSC_FASTER;
        hurts |= e->results[m].verdict == OSC_SLOWER;
        same &= e->results[m].verdict == OSC_SAME;
    }
    memcpy(attempt->results, e->results, sizeof e->results);
    if (hurts || !helps)
        return OSC_FAIL(
            err, OSC_REFUSED, "%s",
            hurts  ? (helps ? "it helps one phase and hurts the other" : "it is slower here")
            : same ? "it makes no difference here"
                   : "no clear gain; more --time may show one");
    attempt->reason = "it is faster";
    j->result.is_timed = !j->changed;
    memcpy(j->result.rows, rows, sizeof rows);
    return OSC_OK;
}

static osc_status try_rewrite(job *j, osc_scene *s, osc_attempt *attempt, osc_error *err)
{
    osc_optimizing *o = &j->o;
    osc_arena *arena = &o->workspace->arena;
    find_matches(s, attempt);
    OSC_TRY(o->trouble);
    OSC_TRY(osc_arena_status(s->arena, err));
    const char *why = attempt->matches  ? obstacle(j, s)
                      : s->declined.len ? s->declined.at[0]
                                        : "no match";
    attempt->declined = s->declined.len;
    if (why)
        return OSC_FAIL(err, OSC_REFUSED, "%s", why);
    if (s->declined.len)
        OSC_PUSH(arena, o->notes,
                 osc_arena_printf(arena, "%s left %s as they are; for one, %s.", s->rewrite->name,
                                  osc_show_many(s->declined.len, "likely place").text,
                                  s->declined.at[0]));
    osc_draft_model draft = {0};
    osc_status status = prove(j, s, &draft, attempt, err);
    close_draft(status == OSC_OK ? &j->best : &draft);
    OSC_TRY(status);
    j->best = draft;
    j->changed = attempt->kept = true;
    j->only_last |= s->rewrite->keeps_last_position;
    for (size_t i = 0; i < s->notes.len; i++)
        OSC_PUSH(arena, o->notes, osc_str_copy(arena, osc_str_of(s->notes.at[i])));
    return OSC_OK;
}

static osc_status try_all(job *j, osc_error *err)
{
    osc_optimizing *o = &j->o;
    const osc_optimize_request *options = o->options;
    for (size_t r = 0; r < osc_rewrite_count; r++) {
        const osc_rewrite *rewrite = osc_rewrites[r];
        osc_attempt attempt = {
            rewrite->name, .agreement = OSC_NO_AGREEMENT,
            .results = {OSC_NO_RACE_RESULT, OSC_NO_RACE_RESULT, OSC_NO_RACE_RESULT}};
        osc_arena arena = {0};
        const osc_model *model = best_of(j)->model;
        osc_scene scene = {&arena,
                           model,
                           rewrite,
                           o->version,
                           osc_setup_is_on_cpu(&options->run.setup),
                           &o->samples,
                           o->decoder,
                           osc_optimizing_watch,
                           o,
                           .edit = {&arena, model}};
        bool chosen = !is_listed(&options->skip, rewrite->name) &&
                      (!options->only.len || is_listed(&options->only, rewrite->name));
        osc_status status = chosen ? try_rewrite(j, &scene, &attempt, err)
                                   : OSC_FAIL(err, OSC_REFUSED, "not chosen");
        osc_arena_free(&arena);
        if (status == OSC_REFUSED)
            attempt.reason = osc_str_copy(&o->workspace->arena, osc_str_of(err->message));
        else
            OSC_TRY(status);
        OSC_PUSH(&o->workspace->arena, j->result.attempts, attempt);
    }
    return osc_arena_status(&o->workspace->arena, err);
}

static osc_status run(job *j, osc_error *err)
{
    osc_optimizing *o = &j->o;
    const osc_optimize_request *options = o->options;
    const char *in = options->run.setup.model;
    osc_optimize_result *result = &j->result;
    result->conditions = options->run.conditions;
    OSC_TRY(check_names(&options->only, &o->workspace->arena, err));
    OSC_TRY(check_names(&options->skip, &o->workspace->arena, err));
    OSC_TRY(check_names(&options->allow, &o->workspace->arena, err));
    OSC_TRY(osc_analysis_open_model(&o->analysis, o->workspace, in, true, err));
    if (!o->analysis.source)
        return OSC_FAIL(
            err, OSC_BAD_INPUT,
            "%s: is in ONNX Runtime's own format, which cannot be rewritten; pass the .onnx file",
            in);
    OSC_TRY(osc_stage_check(o, err));
    j->original = (osc_draft_model){.model = o->analysis.source, .setup = options->run.setup};
    j->original.setup.model = in;
    OSC_TRY(osc_setup_our_ops(o->workspace, j->original.model, &j->original.setup, err));
    OSC_TRY(osc_optimizing_sample(o, &j->original, err));
    OSC_TRY(try_all(j, err));
    /* The race of a lone rewrite was already against the original. */
    if (j->changed && !result->is_timed)
        OSC_TRY(race(j, &j->original, &j->best, "optimized", result->rows, err));
    if (j->changed && result->rows[1].variant.failure)
        return OSC_FAIL(err, OSC_RUNTIME, "the optimized model failed, so nothing was written: %s",
                        result->rows[1].variant.failure);
    result->is_timed = j->changed;
    result->rows[1].variant.label = "optimized";
    result->rows[1].agreement = agree(j, j->original.outputs, best_of(j)->outputs, j->only_last);
    OSC_TRY(osc_stage_publish(o, best_of(j)->setup.model, err));
    result->ops_library = best_of(j)->setup.our_ops;
    result->in = in;
    result->out = options->output_path;
    result->version = o->version;
    result->samples = o->samples;
    result->margin = options->margin;
    result->context = o->decoder ? o->decoder->plan.prompt_tokens : 0;
    result->notes = o->notes;
    return OSC_OK;
}

osc_status osc_optimize(osc_workspace *workspace, const osc_optimize_request *request,
                        osc_optimize_result *result, osc_error *err)
{
    job j = {.o = {.options = request, .workspace = workspace, .err = err},
             .result.other_cores = NAN};
    osc_status status = run(&j, err);
    *result = j.result;
    close_draft(&j.best);
    osc_arena_free(&j.original.arena);
    osc_stage_close(&j.o);
    osc_analysis_close(&j.o.analysis);
    return status;
}
