/* The steps to reproduce what `bisect` found, with which its bug report ends. */
#include "report/views/commands.h"

#include "base/printable.h"
#include "os/shell.h"

static void add_word(osc_buf *out, const char *flag, const char *word)
{
    osc_buf_printf(out, " %s%s%s", flag, *flag ? " " : "", osc_shell_quote(out->arena, word));
}

static void add_words(osc_buf *out, const char *flag, const osc_texts *words)
{
    for (size_t i = 0; i < words->len; i++)
        add_word(out, flag, words->at[i]);
}

static void add_input_flags(osc_buf *out, const osc_bisect_request *o)
{
    add_words(out, "--inputs", &o->run.inputs.files);
    if (o->run.inputs.data)
        add_word(out, "--data", o->run.inputs.data);
    for (size_t i = 0; i < o->run.inputs.dims.len; i++)
        add_word(out, "--dim",
                 osc_arena_printf(out->arena, "%s=%lld", o->run.inputs.dims.at[i].name,
                                  (long long)o->run.inputs.dims.at[i].size));
    for (size_t i = 0; i < o->run.inputs.shapes.len; i++) {
        const osc_shape *shape = &o->run.inputs.shapes.at[i].shape;
        osc_buf text = {.arena = out->arena};
        osc_buf_printf(&text, "%s=", o->run.inputs.shapes.at[i].name);
        for (uint32_t axis = 0; axis < shape->rank; axis++)
            osc_buf_printf(&text, "%s%lld", axis ? "x" : "", (long long)shape->dims[axis]);
        add_word(out, "--shape", osc_buf_string(&text));
    }
    if (o->run.inputs.seed)
        osc_buf_printf(out, " --seed %lld", (long long)o->run.inputs.seed);
}

static const char *command_line(const osc_bisect_result *b, osc_arena *arena)
{
    static const char *const levels[] = {"none", "basic", "extended", "layout", "all"};
    const osc_setup *setup = &b->request->run.setup;
    osc_buf out = {.arena = arena};
    osc_buf_text(&out, "ortscope bisect");
    add_word(&out, "", b->reproduces ? OSC_REPRO_MODEL : setup->model);
    add_word(&out, "--good", b->good->name);
    add_word(&out, "--bad", b->bad->name);
    if (b->reproduces)
        add_word(&out, "--inputs", OSC_REPRO_INPUTS);
    else
        add_input_flags(&out, b->request);
    if (setup->ep)
        add_word(&out, "--ep", setup->ep);
    if (setup->ep_library)
        add_word(&out, "--ep-library", setup->ep_library);
    add_words(&out, "--ep-option", &setup->ep_options);
    add_words(&out, "--config", &setup->config);
    add_words(&out, "--custom-ops", &setup->custom_ops);
    add_words(&out, "--try", &b->request->tries);
    if (setup->threads)
        osc_buf_printf(&out, " --threads %d", setup->threads);
    if (b->request->run.schedule.concurrency > 1)
        osc_buf_printf(&out, " --concurrency %lld",
                       (long long)b->request->run.schedule.concurrency);
    if (setup->opt_level >= 0)
        add_word(&out, "--opt-level", levels[OSC_MIN(setup->opt_level, 4)]);
    osc_buf_printf(&out, "%s%s%s", setup->parallel ? " --execution-mode parallel" : "",
                   setup->no_arena ? " --arena off" : "",
                   setup->no_memory_pattern ? " --memory-pattern off" : "");
    return osc_buf_string(&out);
}

void osc_view_bisect_steps(osc_buf *markdown, const osc_bisect_result *b)
{
    const char *opening = b->reproduces
                              ? "`" OSC_REPRO_MODEL
                                "` holds the slow node with its weights, and `" OSC_REPRO_INPUTS
                                "` the values that it got in the whole model. In their folder:"
                              : "With the whole model:";
    osc_buf_printf(markdown, "\n### To reproduce\n\n%s\n\n    %s\n", opening,
                   osc_printable(markdown->arena, command_line(b, markdown->arena), false));
}
