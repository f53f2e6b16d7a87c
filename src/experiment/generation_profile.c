/* The profiled pass of a generation: the prefill with some early and late steps, or a window.
 *
 * A late step is reached by prefilling the prompt with the tokens that came before it, in one run.
 * From ORT 1.25 only the wanted runs are profiled. Before that a second session records all of
 * them, which is a handful, and the others are dropped. Each part of a pipeline has a pass. */
#include "experiment/generation.h"

#include "base/provider.h"
#include "base/units.h"
#include "base/version.h"
#include "io/file.h"
#include "io/packed.h"
#include "runtime/generator.h"
#include "runtime/stopwatch.h"

enum {
    STEPS_EACH = 6,
    QUICK_PREFILLS = 3,
    QUICK_SEARCHES = 6,
    LONGEST_JUMP = 4096,
    LEAST_SPAN = 24
};
#define QUICK_PREFILL_NS (500 * OSC_MS)
#define QUICK_SEARCH_NS (100 * OSC_MS)

typedef struct {
    osc_generation_state *g;
    const osc_generated *row;
    osc_model_part part;
    osc_texts *all_files; /* of every pass */
    const char *prefix;
    int64_t tokens_made; /* since the last start */
    bool by_run;
    OSC_ARRAY(bool) wanted; /* for each run of the part, in order */
} pass;

static osc_status start(pass *p, osc_generation *plan, const osc_feeds *feeds, osc_error *err)
{
    p->tokens_made = 0;
    return osc_generator_start(&p->g->client, plan, feeds, err);
}

static bool runs_for_next_token(const pass *p)
{
    return p->part == OSC_PART_DECODER ? p->tokens_made || !p->g->setup.first_step
                                       : !p->tokens_made;
}

static osc_status advance(pass *p, int64_t count, bool wanted, osc_error *err)
{
    for (int64_t i = 0; i < count; i++, p->tokens_made++)
        if (runs_for_next_token(p))
            OSC_PUSH(&p->g->workspace->arena, p->wanted, wanted);
    return osc_generator_advance(&p->g->client, count, wanted && p->by_run ? p->prefix : NULL,
                                 p->part, err);
}

/* Profiles the steps that make tokens `first` to `last`, counted from 1. */
static osc_status profile_tokens(pass *p, int64_t first, int64_t last, osc_error *err)
{
    osc_generation_state *g = p->g;
    osc_generation plan = g->plan;
    osc_input_plan inputs = g->inputs;
    /* The jump stops short, so that one ordinary step warms the decode path. */
    int64_t jumped = OSC_MAX(first - 3, 0), lead;
    if (!plan.prompt.len || plan.beams > 1 ||
        (p->by_run && plan.batch * (plan.prompt_tokens + jumped) > LONGEST_JUMP))
        jumped = 0;
    if (jumped) {
        plan.prompt = (osc_ints){0};
        plan.drives.at = NULL;
        plan.drives.len = plan.drives.cap = 0;
        plan.prompt_tokens += jumped;
        plan.new_tokens -= jumped;
        for (int64_t i = 0; i < plan.batch * plan.prompt_tokens; i++) {
            int64_t at = i % plan.prompt_tokens, own = g->plan.prompt_tokens;
            OSC_PUSH(&g->workspace->arena, plan.prompt,
                     at < own ? g->plan.prompt.at[i / plan.prompt_tokens * own + at]
                              : p->row->tokens.at[at - own]);
        }
        OSC_TRY(osc_generation_lay_out(g, &plan, &inputs, &lead, err));
    }
    OSC_TRY(start(p, &plan, &inputs.feeds, err));
    OSC_TRY(advance(p, first - 1 - jumped, false, err));
    return advance(p, last - first + 1, true, err);
}

static osc_status profile_generation(pass *p, osc_error *err)
{
    osc_generation_state *g = p->g;
    const osc_selection *window = &g->options->window;
    int64_t count = g->plan.new_tokens, each = OSC_MIN(STEPS_EACH, count - 1);
    size_t prefills =
        !window->first && p->row->ttft_ns.median < QUICK_PREFILL_NS ? QUICK_PREFILLS : 1;
    if (!p->by_run && window->first <= 1) {
        OSC_TRY(start(p, &g->plan, &g->inputs.feeds, err));
        OSC_TRY(advance(p, OSC_MIN(count, 2), false, err));
    }
    if (p->part != OSC_PART_DECODER) {
        for (size_t i = 0; i < prefills; i++)
            OSC_TRY(profile_tokens(p, 1, 1, err));
        return OSC_OK;
    }
    g->prefill_runs = g->setup.first_step || window->first > 1 ? 0 : prefills;
    if (window->first)
        return profile_tokens(p, (int64_t)window->first, (int64_t)window->last, err);
    for (size_t i = 1; i < g->prefill_runs; i++)
        OSC_TRY(profile_tokens(p, 1, 1, err));
    if (count < LEAST_SPAN)
        return profile_tokens(p, 1, count, err);
    OSC_TRY(profile_tokens(p, 1, 1 + each, err));
    g->growth_runs = (size_t)each;
    g->early_context = g->plan.prompt_tokens + (1 + each) / 2;
    g->late_context = g->plan.prompt_tokens + count - (1 + each) / 2;
    return profile_tokens(p, count - each + 1, count, err);
}

static osc_texts profile_files(const pass *p)
{
    osc_arena *arena = &p->g->workspace->arena;
    osc_texts files = {0};
    osc_find_files(arena, osc_folder_of(arena, p->prefix),
                   osc_arena_printf(arena, "%s*", osc_basename(p->prefix)), &files);
    return files;
}

static osc_status read_files(pass *p, osc_error *err)
{
    osc_generation_state *g = p->g;
    osc_arena *arena = &g->workspace->arena;
    osc_analysis *analysis = osc_analysis_of_part(g, p->part);
    osc_texts files = profile_files(p);
    if (!files.len)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "ONNX Runtime %s wrote no profile; set TMPDIR to a folder with free space",
                        g->client.version);
    for (size_t i = 0; i < files.len; i++) {
        OSC_TRY(osc_analysis_read(analysis, g->workspace, files.at[i], err));
        OSC_PUSH(arena, *p->all_files, files.at[i]);
    }
    for (size_t i = 0; i < analysis->trace->sessions.len; i++)
        analysis->trace->sessions.at[i].file = "The profiled pass";
    /* A profiled worker's output holds the attention debug lines, if there are any. */
    if (!p->by_run)
        osc_analysis_read(analysis, g->workspace, g->client.log_path, &(osc_error){0});
    return osc_arena_status(arena, err);
}

static osc_status restart_profiled(pass *p, const osc_feeds *feeds, osc_error *err)
{
    osc_generation_state *g = p->g;
    osc_setup setup = g->setup;
    setup.profile_prefix = p->prefix;
    setup.profiled_part = p->part;
    osc_client_stop(&g->client);
    return osc_client_begin(&g->client, g->workspace, g->client.runtime, &setup, feeds, err);
}

static osc_status record(pass *p, osc_error *err)
{
    osc_generation_state *g = p->g;
    bool searches = g->kind == OSC_SEARCH_NODE;
    /* One stall is a large part of a short search. A long one fills the event cap. */
    int64_t search_runs = g->steps.run_ns.median < QUICK_SEARCH_NS ? QUICK_SEARCHES : 2;
    p->wanted.len = 0;
    if (!p->by_run)
        OSC_TRY(restart_profiled(p, searches ? &g->inputs.feeds : &(osc_feeds){0}, err));
    OSC_TRY(searches ? osc_stopwatch_repeat(&g->client, search_runs, INT64_MAX, 1,
                                            &(osc_timings){0}, err)
                     : profile_generation(p, err));
    osc_reply reply;
    return p->by_run ? OSC_OK
                     : osc_client_ask(&g->client, &(osc_request){.ask = OSC_ASK_END_PROFILING},
                                      "writing the profile of", &g->workspace->arena, &reply, err);
}

/* CUDA's attention names its kernels in each run or in none, so the timed session cannot serve. */
static bool can_profile_by_run(const osc_generation_state *g)
{
    return g->kind != OSC_SEARCH_NODE && osc_version_at_least(g->client.version, "1.25") &&
           !osc_same_provider(g->ports.provider, "CUDA");
}

static osc_status profile_part(osc_generation_state *g, const osc_generated *row,
                               osc_model_part part, osc_texts *all_files, osc_error *err)
{
    pass p = {
        .g = g, .row = row, .part = part, .all_files = all_files, .by_run = can_profile_by_run(g)};
    osc_task_progress(g->workspace->task, "profiling");
    OSC_TRY(osc_workspace_path(g->workspace, "-profile", &p.prefix, err));
    OSC_TRY(record(&p, err));
    /* Some of genai's model types, Whisper among them, do not pass run options on. */
    if (p.by_run && !profile_files(&p).len) {
        p.by_run = false;
        OSC_TRY(record(&p, err));
    }
    g->lacks_encoders = g->plan.images.len || g->plan.audios.len;
    if (g->lacks_encoders)
        OSC_PUSH(&g->workspace->arena, g->notes,
                 "The time to first token includes reading the images or audio, so the prefill's "
                 "breakdown is left as profiled and may cover the decoder only.");
    if (part == OSC_PART_DECODER)
        osc_client_stop(&g->client);
    OSC_TRY(read_files(&p, err));
    if (!p.by_run && g->kind != OSC_SEARCH_NODE &&
        !osc_trace_keep_runs(osc_analysis_of_part(g, part)->trace, p.wanted.at, p.wanted.len) &&
        part == OSC_PART_DECODER) {
        g->prefill_runs = SIZE_MAX;
        g->growth_runs = 0;
        OSC_PUSH(&g->workspace->arena, g->notes,
                 "The profile is cut off, or does not hold one run for each token, so its phases "
                 "are told by their shapes and it includes the runs that led up to those wanted.");
    }
    return OSC_OK;
}

osc_status osc_generation_profile(osc_generation_state *g, const osc_generated *row, osc_error *err)
{
    const osc_selection *window = &g->options->window;
    /* Such a decoder has nothing to show before the second token. */
    if (g->setup.first_step)
        g->plan.new_tokens = OSC_MAX(g->plan.new_tokens, 2);
    if (g->setup.first_step && window->last == 1)
        return OSC_FAIL(err, OSC_USAGE,
                        "%s makes only the tokens after the first; end --window at 2 or later",
                        g->setup.model);
    osc_texts files = {0};
    for (osc_model_part part = OSC_PART_ENCODER; part < OSC_PARTS && window->first <= 1; part++)
        if (osc_setup_part(&g->setup, part))
            OSC_TRY(profile_part(g, row, part, &files, err));
    OSC_TRY(profile_part(g, row, OSC_PART_DECODER, &files, err));
    return g->save_trace ? osc_packed_copy(files.at, files.len, g->save_trace, err) : OSC_OK;
}
