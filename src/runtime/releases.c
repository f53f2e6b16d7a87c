/* Asks the user's own npm or pip, so that their mirrors and proxies apply. */
#include "runtime/releases.h"

#include "base/units.h"
#include "base/version.h"
#include "io/file.h"
#include "runtime/package.h"

#define LIST_TIMEOUT_NS (30 * OSC_SECOND)

static void insert(osc_arena *arena, osc_texts *list, const char *release)
{
    size_t at = 0;
    while (at < list->len && osc_version_compare(list->at[at], release) < 0)
        at++;
    if ((at < list->len && osc_same(list->at[at], release)) || !OSC_PUSH(arena, *list, release))
        return;
    for (size_t i = list->len - 1; i > at; i--)
        list->at[i] = list->at[i - 1];
    list->at[at] = release;
}

/* Takes the releases from `oldest` on that a tool prints between `opening` and `closing`. */
static bool ask(osc_workspace *workspace, const char *const *argv, const char *opening,
                const char *closing, const char *oldest, osc_texts *out)
{
    const char *output = osc_workspace_ask(workspace, argv, LIST_TIMEOUT_NS);
    if (!output)
        return false;
    const char *at = strstr(output, opening);
    for (const char *end = at ? at + strcspn(at, closing) : NULL; at && at < end;) {
        osc_str word = {at, strcspn(at, " ,\"[]\r\n")};
        const char *release = osc_str_copy(&workspace->arena, word);
        if (osc_is_release(release) && osc_version_at_least(release, oldest))
            insert(&workspace->arena, out, release);
        at += word.len + 1;
    }
    return out->len > 0;
}

osc_status osc_releases_list(osc_workspace *workspace, const char *ep, osc_texts *out, bool *listed,
                             osc_error *err)
{
    osc_arena *arena = &workspace->arena;
    bool gpu = osc_needs_gpu_build(ep);
    const char *npm[] = {"npm",    "view",         "onnxruntime-node",  "versions",
                         "--json", "--logs-max=0", "--fetch-retries=0", "--loglevel=silent",
                         NULL};
    const char *pip[] = {OSC_PYTHON,
                         "-c",
                         osc_pip_script,
                         "index",
                         "versions",
                         gpu ? "onnxruntime-gpu" : "onnxruntime",
                         "--retries=0",
                         "--only-binary=:all:",
                         "--python-version=3.11",
                         NULL};
    osc_task_progress(workspace->task, "listing the releases");
    *out = (osc_texts){0};
    *listed = (!gpu && ask(workspace, npm, "[", "]", OSC_OLDEST_RELEASE, out)) ||
              ask(workspace, pip, "Available versions:", "\n", OSC_OLDEST_WHEEL, out);
    OSC_TRY(osc_task_check(workspace->task, err));
    const char *cache = osc_release_cache(arena, ep);
    osc_texts folders = {0};
    if (cache)
        osc_find_files(arena, cache, "[0-9]*", &folders);
    for (size_t i = 0; i < folders.len; i++)
        if (osc_is_release(osc_basename(folders.at[i])) &&
            osc_runtime_in_folder(arena, folders.at[i]))
            insert(arena, out, osc_basename(folders.at[i]));
    return osc_arena_status(arena, err);
}
