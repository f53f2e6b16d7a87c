/* Finds and reads the files of requests. */
#include "model/inputs/request_files.h"

#include "base/sort.h"
#include "io/protection.h"
#include "io/sniff.h"
#include "model/inputs/numpy.h"
#include "model/inputs/test_data.h"
#include "os/file.h"
#include "os/mapping.h"

static osc_status read_tensors(osc_arena *arena, const char *path, osc_str bytes, double max_bytes,
                               osc_feeds *out, osc_error *err)
{
    if (osc_is_npz(bytes))
        return osc_import_npz(arena, path, bytes, (uint64_t)max_bytes, out, err);
    const char *mistake = bytes.len ? osc_sniff_mistake(bytes) : "is empty; save it again";
    if (mistake)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: %s", path, mistake);
    osc_feed feed;
    OSC_TRY(
        (osc_is_npy(bytes) ? osc_import_npy : osc_onnx_read_feed)(arena, path, bytes, &feed, err));
    feed.name = feed.name ? feed.name : "";
    OSC_PUSH(arena, *out, feed);
    return osc_arena_status(arena, err);
}

osc_status osc_tensor_file_read(osc_arena *arena, const char *path, double max_bytes,
                                osc_feeds *out, osc_error *err)
{
    osc_str bytes;
    OSC_TRY(osc_mapping_open(path, SIZE_MAX, &bytes, err));
    osc_status status = read_tensors(arena, path, bytes, max_bytes, out, err);
    osc_mapping_close(bytes);
    return status;
}

/* Whether "2.npz" comes before "10.npz". */
static bool comes_before(const void *names, uint32_t first, uint32_t second)
{
    const char *a = (const char *)names + first, *b = (const char *)names + second;
    const char *const whole_a = a, *const whole_b = b;
    while (*a && *b) {
        size_t length = 1;
        if (osc_is_digit(*a) && osc_is_digit(*b)) {
            a += strspn(a, "0");
            b += strspn(b, "0");
            length = strspn(a, "0123456789");
            size_t other_length = strspn(b, "0123456789");
            if (length != other_length)
                return length < other_length;
        }
        int order = memcmp(a, b, length);
        if (order)
            return order < 0;
        a += length;
        b += length;
    }
    return *a || *b ? !*a : strcmp(whole_a, whole_b) < 0;
}

static void add_request(void *context, const char *name)
{
    osc_request_folder *folder = context;
    bool is_request = folder->is_test_data
                          ? osc_starts(name, OSC_TEST_DATA_SET) && !strchr(name, '.')
                          : osc_ends(name, ".npz");
    if (!is_request)
        return;
    folder->names.arena->failed |= folder->names.len > UINT32_MAX;
    OSC_PUSH(folder->names.arena, folder->starts, (uint32_t)folder->names.len);
    osc_buf_add(&folder->names, name, strlen(name) + 1);
}

static osc_status list(osc_arena *arena, const char *path, osc_request_folder *out, osc_error *err)
{
    *out = (osc_request_folder){.path = osc_path_trim(arena, path), .names.arena = arena};
    int problem = osc_folder_list(path, add_request, out);
    if (!problem && !out->starts.len) {
        out->is_test_data = true;
        problem = osc_folder_list(path, add_request, out);
    }
    return problem ? osc_file_cannot_read(path, problem, err) : osc_arena_status(arena, err);
}

/* `record` saves a subfolder for each model. */
static osc_status list_only_subfolder(osc_arena *arena, osc_request_folder *out, osc_error *err)
{
    enum { MOST_NAMED = 8 };
    const char *parent = out->path, *only = NULL;
    osc_texts inner = {0};
    osc_buf choices = {.arena = arena};
    size_t count = 0;
    osc_find_files(arena, parent, "*/", &inner);
    for (size_t i = 0; i < inner.len && count <= MOST_NAMED; i++) {
        osc_arena scratch = {0};
        osc_request_folder folder;
        if (list(&scratch, inner.at[i], &folder, err) == OSC_OK && folder.starts.len) {
            only = inner.at[i];
            osc_buf_join(&choices, ", ", count++ < MOST_NAMED ? folder.path : "...");
        }
        osc_arena_finish(&scratch, arena);
    }
    if (count == 1)
        return list(arena, only, out, err);
    if (count)
        return OSC_FAIL(err, OSC_USAGE,
                        "%s: holds several folders of requests; pass --data with the one for this "
                        "model: %s",
                        parent, osc_buf_string(&choices));
    return OSC_FAIL(err, OSC_BAD_INPUT,
                    "%s: holds no .npz files and no " OSC_TEST_DATA_SET "* folders; save each "
                    "request with numpy.savez, or let `ortscope record --save-requests` save your "
                    "program's",
                    parent);
}

osc_status osc_request_folder_list(osc_arena *arena, const char *path, osc_request_folder *out,
                                   osc_error *err)
{
    OSC_TRY(list(arena, path, out, err));
    if (!out->starts.len)
        OSC_TRY(list_only_subfolder(arena, out, err));
    osc_sort_ids(arena, &out->starts, comes_before, out->names.at);
    osc_protect_files_in(out->path, out->is_test_data ? ".pb" : ".npz");
    return osc_arena_status(arena, err);
}

const char *osc_request_folder_path(osc_arena *arena, const osc_request_folder *folder,
                                    size_t index)
{
    return osc_path_join(arena, folder->path, folder->names.at + folder->starts.at[index]);
}

osc_status osc_request_folder_read(osc_arena *arena, const osc_request_folder *folder, size_t index,
                                   double max_bytes, osc_feeds *out, osc_error *err)
{
    const char *path = osc_request_folder_path(arena, folder, index);
    *out = (osc_feeds){0};
    if (!folder->is_test_data)
        return osc_tensor_file_read(arena, path, max_bytes, out, err);
    for (;;) {
        const char *file = osc_arena_printf(arena, "%s/input_%zu.pb", path, out->len);
        if (out->len && !osc_is_file(file))
            return OSC_OK;
        OSC_TRY(osc_tensor_file_read(arena, file, max_bytes, out, err));
    }
}
