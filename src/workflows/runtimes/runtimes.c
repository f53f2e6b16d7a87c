/* ortscope runtimes: lists the libraries found, and tries each provider that they claim. */
#include "workflows/commands.h"

#include "base/provider.h"
#include "base/units.h"
#include "io/file.h"
#include "runtime/client.h"

#define PROBE_TIMEOUT_NS (30 * OSC_SECOND)

/* y = Relu(x) on float32[1], opset 13. Appending a provider is not enough: CUDA, for one, meets a
 * missing driver only when a session is made. */
static const char probe_model[] =
    "\x08\x07"                               /* IR version */
    "\x42\x02\x10\x0d"                       /* opset */
    "\x3a\x33"                               /* graph */
    "\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu" /* node */
    "\x12\x01g"                              /* name */
    "\x5a\x0f\x0a\x01x\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01"
    "\x62\x0f\x0a\x01y\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01";

typedef struct {
    osc_workspace *workspace;
    const char *model;
    osc_table *data, *screen;
    size_t usable;
} survey;

/* Each provider gets a worker to itself, since a failed one can leave the process unable to exit.
 */
static osc_status try_provider(const survey *s, osc_runtime runtime, const char *provider,
                               osc_error *err)
{
    osc_client client;
    osc_setup setup = {.model = s->model, .threads = 1, .opt_level = -1};
    setup.ep = osc_same_provider(provider, "CPU") ? NULL : provider;
    osc_status status = osc_client_start(&client, s->workspace, runtime, err);
    if (status == OSC_OK)
        status = osc_client_open(&client, &setup, err);
    osc_process_stop(&client.process, 0, NULL);
    return status;
}

static osc_status describe(survey *s, osc_runtime runtime, osc_error *err)
{
    osc_arena *arena = &s->workspace->arena;
    osc_client client;
    osc_error problem;
    osc_task_progress(s->workspace->task, "trying %s", runtime.path);
    bool loads = osc_client_start(&client, s->workspace, runtime, &problem) == OSC_OK;
    osc_client_stop(&client);
    osc_texts working = {0}, broken = {0}, working_labels = {0}, broken_labels = {0};
    for (size_t i = 0; loads && i < client.providers.len; i++) {
        const char *provider = client.providers.at[i];
        bool works = try_provider(s, runtime, provider, err) == OSC_OK;
        osc_texts *names = works ? &working : &broken;
        osc_texts *labels = works ? &working_labels : &broken_labels;
        OSC_PUSH(arena, *names, provider);
        OSC_PUSH(arena, *labels, osc_provider_label(arena, provider));
    }
    OSC_TRY(osc_task_check(s->workspace->task, err));
    osc_cell version = osc_text(loads ? client.version : NULL);
    OSC_CELLS(s->data, version, osc_text(runtime.origin), osc_text(runtime.path),
              osc_flag(loads && !s->usable), osc_list(&working), osc_list(&broken),
              osc_text(loads ? NULL : problem.message));
    OSC_CELLS(s->screen, version, osc_text(runtime.origin),
              loads ? osc_list(&working_labels) : osc_text("does not load"),
              osc_list(&broken_labels), osc_text(runtime.path));
    s->usable += loads;
    return osc_arena_status(arena, err);
}

static osc_status find(const osc_options *options, osc_workspace *workspace, osc_runtimes *runtimes,
                       osc_error *err)
{
    const osc_texts *words = &options->operands;
    if (!words->len)
        return options->run.ort ? osc_runtimes_choose(workspace, options->run.ort, runtimes, err)
                                : osc_runtimes_list(workspace, runtimes, err);
    if (!osc_same(words->at[0], "install"))
        return OSC_FAIL(err, OSC_USAGE, "runtimes takes no operand but `install RELEASE`");
    if (words->len == 1)
        return osc_runtimes_choose(workspace, OSC_PINNED_RELEASE, runtimes, err);
    for (size_t i = 1; i < words->len; i++) {
        if (!osc_is_release(words->at[i]))
            return OSC_FAIL(err, OSC_USAGE,
                            "runtimes install: \"%s\" is no release number such as %s",
                            words->at[i], OSC_PINNED_RELEASE);
        OSC_TRY(osc_runtimes_choose(workspace, words->at[i], runtimes, err));
    }
    return OSC_OK;
}

osc_status osc_command_runtimes(const osc_options *options, osc_workspace *workspace,
                                osc_report *report, osc_error *err)
{
    osc_runtimes runtimes = {0};
    OSC_TRY(find(options, workspace, &runtimes, err));
    survey s = {.workspace = workspace,
                .data = osc_report_data(
                    report, "runtimes",
                    "version,origin,path,preferred,providers,failed_providers,error", true),
                .screen = osc_report_screen(
                    report, "Release,From,Providers that load,Listed but failing,Library")};
    workspace->timeout_ns = OSC_MIN(workspace->timeout_ns, PROBE_TIMEOUT_NS);
    OSC_TRY(osc_workspace_path(workspace, ".onnx", &s.model, err));
    OSC_TRY(osc_file_write(s.model, OSC_STR(probe_model), err));
    for (size_t i = 0; i < runtimes.len; i++)
        OSC_TRY(describe(&s, runtimes.at[i], err));

    osc_shown builds = osc_show_many(runtimes.len, "ONNX Runtime build");
    if (options->operands.len || options->run.ort)
        osc_report_headline(report, "%s, %zu ready to use with --ort", builds.text, s.usable);
    else if (s.usable)
        osc_report_headline(report, "%s found; the first that loads is the default", builds.text);
    else
        osc_report_headline(report, "No usable ONNX Runtime found; `ortscope runtimes install` "
                                    "fetches " OSC_PINNED_RELEASE);
    return OSC_OK;
}
