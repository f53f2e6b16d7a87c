/* A provider works if a session can be created on it. */
#include "workflows/runtimes/runtimes.h"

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

/* Each provider gets a worker to itself, since a failed one can leave the process unable to exit.
 */
static osc_status try_provider(osc_workspace *workspace, const char *model, osc_runtime runtime,
                               const char *provider, osc_error *err)
{
    osc_client client;
    osc_setup setup = {.model = model, .threads = 1, .opt_level = -1, .builds_engines = true};
    setup.ep = osc_same_provider(provider, "CPU") ? NULL : provider;
    osc_status status = osc_client_start(&client, workspace, runtime, err);
    if (status == OSC_OK)
        status = osc_client_open(&client, &setup, err);
    osc_process_stop(&client.process, 0, NULL);
    return status;
}

/* A build that does not load is a result, and no failure. */
static osc_status check_build(osc_workspace *workspace, const char *model,
                              osc_checked_runtime *build, osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    osc_client client;
    osc_task_progress(workspace->task, "trying %s", build->runtime.path);
    if (osc_client_start(&client, workspace, build->runtime, err) == OSC_OK)
        build->version = client.version;
    else
        build->error = osc_str_copy(arena, osc_str_of(err->message));
    osc_client_stop(&client);
    for (size_t i = 0; !build->error && i < client.providers.len; i++) {
        const char *provider = client.providers.at[i];
        bool works = try_provider(workspace, model, client.runtime, provider, err) == OSC_OK;
        osc_texts *names = works ? &build->working_providers : &build->failing_providers;
        OSC_PUSH(arena, *names, provider);
        /* Many builds list providers that they were shipped without, which is no news. */
        if (!works && client.runtime.cuda && osc_needs_gpu_build(provider))
            OSC_PUSH(arena, build->reasons,
                     osc_str_copy(arena, (osc_str){err->message, strcspn(err->message, "\n")}));
    }
    return osc_task_check(workspace->task, err);
}

static osc_status find(osc_workspace *workspace, const osc_runtimes_request *request,
                       osc_runtimes *runtimes, osc_error *err)
{
    if (!request->install.len)
        return request->ort
                   ? osc_runtimes_choose(workspace, request->ort, request->ep, runtimes, err)
                   : osc_runtimes_list(workspace, runtimes, err);
    workspace->only_installs = true;
    for (size_t i = 0; i < request->install.len; i++) {
        const char *release = request->install.at[i];
        if (!osc_is_release(release))
            return OSC_FAIL(err, OSC_USAGE,
                            "runtimes install: \"%s\" is no release number such as %s", release,
                            OSC_PINNED_RELEASE);
        OSC_TRY(osc_runtimes_choose(workspace, release, request->ep, runtimes, err));
    }
    return OSC_OK;
}

osc_status osc_runtimes_check(osc_workspace *workspace, const osc_runtimes_request *request,
                              osc_runtimes_result *result, osc_error *err)
{
    *result = (osc_runtimes_result){.were_named = request->install.len || request->ort};
    osc_runtimes runtimes = {0};
    OSC_TRY(find(workspace, request, &runtimes, err));
    workspace->timeout_ns = OSC_MIN(workspace->timeout_ns, PROBE_TIMEOUT_NS);
    const char *model;
    OSC_TRY(osc_workspace_path(workspace, ".onnx", &model, err));
    OSC_TRY(osc_file_write(model, OSC_STR(probe_model), err));
    for (size_t i = 0; i < runtimes.len; i++) {
        osc_checked_runtime build = {.runtime = runtimes.at[i]};
        OSC_TRY(check_build(workspace, model, &build, err));
        OSC_PUSH(&workspace->arena, result->builds, build);
        result->usable += !build.error;
    }
    return osc_arena_status(&workspace->arena, err);
}
