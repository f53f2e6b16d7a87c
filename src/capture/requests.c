/* Saves the inputs of the window's runs. A failure is only counted: it must not disturb the
 * application. */
#include "capture/state.h"

#include "base/intern.h"
#include "io/file.h"

#include <ctype.h>
#include <errno.h>

enum { MOST_NAME_BYTES = 64, MOST_NAMESAKES = 1000 };

bool ortscope_hook_wants_request(const osc_watched_run *run)
{
    const osc_shared_requests *shared = &osc_capture.shared_window->requests;
    return run->session && run->admitted && *shared->folder && !shared->is_full;
}

/* After the model's file, or after its folder if the file has the usual name. It is safe in a
 * shell.
 */
static const char *plain_name(osc_arena *arena, const char *model)
{
    const char *folder = model ? osc_folder_of(arena, model) : "";
    if (osc_same(osc_basename(folder), "onnx"))
        folder = osc_folder_of(arena, folder);
    const char *name =
        osc_basename(!model || osc_same(osc_basename(model), "model.onnx") ? folder : model);
    size_t length = strlen(name) - (osc_ends(name, ".onnx") ? strlen(".onnx") : 0);
    osc_buf plain = {.arena = arena};
    for (size_t i = 0; i < OSC_MIN(length, MOST_NAME_BYTES); i++) {
        bool is_safe = (unsigned char)name[i] < 0x80 &&
                       (isalnum((unsigned char)name[i]) || (i && strchr("-.", name[i])));
        osc_buf_add(&plain, is_safe ? &name[i] : "_", 1);
    }
    return plain.len ? osc_buf_string(&plain) : "model";
}

/* Whether the file at `path` holds `owner`, because this call or an earlier one has put it there.
 */
static bool claim(osc_arena *arena, const char *path, osc_str owner, uint64_t run_number)
{
    const char *draft = osc_arena_printf(arena, "%s/.claim%llu", osc_capture.folder,
                                         (unsigned long long)run_number);
    if (osc_file_create_private(draft, &owner, 1) == 0)
        osc_file_rename_no_replace(draft, path);
    osc_file_remove(draft);
    osc_str found;
    osc_error ignored;
    if (osc_file_map(path, SIZE_MAX, &found, &ignored) != OSC_OK)
        return false;
    bool is_ours = osc_str_equal(found, owner);
    osc_file_unmap(found);
    return is_ours;
}

/* All sessions of one model share a subfolder, in whichever process. A model that was loaded from
 * memory is known by its size and by the names of its inputs. NULL on failure. */
static const char *make_subfolder(osc_arena *arena, const osc_watched_run *run,
                                  const osc_npz_array *inputs, size_t count)
{
    const osc_watched_session *session = run->session;
    uint64_t names = 0;
    for (size_t i = 0; i < count; i++)
        names += osc_hash(osc_str_of(inputs[i].name));
    osc_capture_lock();
    const char *owner = session->model
                            ? session->model
                            : osc_arena_printf(arena, "%llx %s", (unsigned long long)names,
                                               session->label ? session->label : "");
    osc_capture_unlock();
    const char *first = plain_name(arena, session->model);
    for (int n = 1; n <= MOST_NAMESAKES; n++) {
        const char *name = n == 1 ? first : osc_arena_printf(arena, "%s-%d", first, n);
        const char *path = osc_arena_printf(arena, OSC_SPOOL_MODEL_OF, osc_capture.folder, name);
        if (claim(arena, path, osc_str_of(owner), run->number)) {
            const char *folder =
                osc_arena_printf(arena, "%s/%s", osc_capture.shared_window->requests.folder, name);
            osc_folder_make_private(folder);
            return arena->failed ? NULL : folder;
        }
        if (!osc_is_file(path))
            break;
    }
    return NULL;
}

static const char *subfolder_of(osc_arena *arena, const osc_watched_run *run,
                                const osc_npz_array *inputs, size_t count)
{
    osc_watched_session *session = run->session;
    osc_capture_lock();
    const char *folder = session->requests_folder;
    osc_capture_unlock();
    if (folder || !(folder = make_subfolder(arena, run, inputs, count)))
        return folder;
    osc_capture_lock();
    session->requests_folder = osc_arena_copy(&session->arena, folder, strlen(folder));
    osc_capture_unlock();
    return folder;
}

/* Nothing is saved after the first request that does not fit, or small ones would be too many. */
static bool reserve(osc_shared_requests *shared, uint64_t bytes)
{
    if (atomic_fetch_add(&shared->bytes, bytes) + bytes > shared->most_bytes)
        shared->is_full = true;
    return !shared->is_full;
}

static int save(osc_arena *arena, osc_watched_run *run, const osc_npz_array *inputs, size_t count)
{
    osc_npz_pieces pieces;
    if (!osc_npz_lay_out(arena, inputs, count, &pieces))
        return arena->failed ? ENOMEM : EFBIG;
    uint64_t bytes = 0;
    for (size_t i = 0; i < pieces.len; i++)
        bytes += pieces.at[i].len;
    if (!reserve(&osc_capture.shared_window->requests, bytes))
        return 0;
    const char *folder = subfolder_of(arena, run, inputs, count);
    if (!folder)
        return EIO;
    unsigned long long number = run->number;
    const char *draft = osc_arena_printf(arena, "%s/.%06llu", folder, number);
    const char *path = osc_arena_printf(arena, "%s/%06llu.npz", folder, number);
    int problem = arena->failed ? ENOMEM : osc_file_create_private(draft, pieces.at, pieces.len);
    if (!problem && (problem = osc_file_rename_no_replace(draft, path)))
        osc_file_remove(draft);
    if (!problem)
        run->request_path = osc_text_duplicate(path);
    return problem;
}

void ortscope_hook_save_request(osc_watched_run *run, const osc_npz_array *inputs, size_t count)
{
    if (!ortscope_hook_wants_request(run))
        return;
    osc_shared_requests *shared = &osc_capture.shared_window->requests;
    osc_arena arena = {0};
    int their_errno = errno, problem = count ? save(&arena, run, inputs, count) : 0;
    osc_arena_free(&arena);
    shared->unreadable += !count;
    if (problem) {
        shared->unwritten++;
        shared->problem = problem;
    }
    osc_run_restart_clocks(run);
    errno = their_errno;
}

void ortscope_hook_run_failed(osc_watched_run *run)
{
    run->has_failed = true;
    if (run->session && run->request_path)
        osc_file_remove(run->request_path);
}
