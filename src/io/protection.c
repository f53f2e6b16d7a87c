/* Keeps the identities of the files that this process has read and written. */
#include "io/protection.h"

#include "base/intern.h"
#include "os/file.h"

static osc_arena arena;
static bool is_on;
static osc_intern inputs = {.arena = &arena}, written = {.arena = &arena};
static osc_texts outputs;

typedef struct {
    const char *folder, *ending;
} file_family;

static OSC_ARRAY(file_family) families;

/* The size and the time tell a new file from a deleted one whose number it has been given. */
typedef struct {
    uint64_t device, number;
    int64_t bytes, modified_ns;
} identity;

static identity identity_of(osc_file_info info)
{
    return (identity){.device = info.device,
                      .number = info.number,
                      .bytes = info.bytes,
                      .modified_ns = info.modified_ns};
}

bool osc_protection_enable(bool on)
{
    bool was_on = is_on;
    is_on = on;
    return was_on;
}

bool osc_protect_input(const char *path)
{
    osc_file_info info = is_on && path ? osc_file_info_of(path) : (osc_file_info){0};
    if (info.kind != OSC_PATH_FILE && info.kind != OSC_PATH_FOLDER)
        return false;
    identity key = identity_of(info);
    size_t known = inputs.keys.len;
    return osc_intern_add(&inputs, OSC_KEY(key)) == known;
}

void osc_protect_files_in(const char *folder, const char *ending)
{
    const char *real = is_on ? osc_real_path(&arena, folder) : NULL;
    if (real)
        OSC_PUSH(&arena, families, (file_family){real, osc_str_copy(&arena, osc_str_of(ending))});
}

static bool is_in_a_family(const char *path)
{
    osc_arena scratch = {0};
    const char *real = families.len ? osc_real_path(&scratch, path) : NULL;
    bool found = false;
    for (size_t i = 0; real && i < families.len; i++) {
        const char *folder = osc_folder_of(&scratch, real);
        found |= osc_path_ends(real, families.at[i].ending) &&
                 (osc_same(folder, families.at[i].folder) ||
                  osc_same(osc_folder_of(&scratch, folder), families.at[i].folder));
    }
    osc_arena_finish(&scratch, &arena);
    return found;
}

void osc_protection_note_written(const char *path)
{
    if (!is_on)
        return;
    identity key = identity_of(osc_file_info_of(path));
    osc_intern_add(&written, OSC_KEY(key));
}

osc_status osc_protection_check(const char *path, osc_error *err)
{
    if (!is_on)
        return OSC_OK;
    OSC_TRY(osc_arena_status(&arena, err));
    osc_file_info info = osc_file_info_of(path);
    identity key = identity_of(info);
    bool is_input = info.kind == OSC_PATH_FILE &&
                    (osc_intern_find(&inputs, OSC_KEY(key)) != OSC_NONE || is_in_a_family(path)) &&
                    osc_intern_find(&written, OSC_KEY(key)) == OSC_NONE;
    if (is_input)
        return OSC_FAIL(err, OSC_USAGE,
                        "%s is an input, and would be overwritten; give the output another name",
                        path);
    return OSC_OK;
}

/* Where a write to `path` ends up, whether or not a file is there yet. */
static const char *destination_of(const char *path)
{
    const char *target = osc_link_follow(&arena, path);
    const char *folder = target ? osc_real_path(&arena, osc_folder_of(&arena, target)) : NULL;
    return folder ? osc_path_join(&arena, folder, osc_basename(target)) : path;
}

osc_status osc_protection_add_output(const char *path, osc_error *err)
{
    if (!is_on || osc_is_special(path))
        return OSC_OK;
    OSC_TRY(osc_protection_check(path, err));
    for (size_t i = 0; i < outputs.len; i++) {
        if (osc_same(outputs.at[i], path))
            return OSC_OK;
        if (osc_path_same(destination_of(outputs.at[i]), destination_of(path)))
            return OSC_FAIL(err, OSC_USAGE,
                            "%s and %s are the same file, so one output would be overwritten; give "
                            "each a name of its own",
                            outputs.at[i], path);
    }
    OSC_PUSH(&arena, outputs, osc_str_copy(&arena, osc_str_of(path)));
    return osc_arena_status(&arena, err);
}

osc_status osc_protection_check_outputs(osc_error *err)
{
    for (size_t i = 0; i < outputs.len; i++)
        OSC_TRY(osc_protection_check(outputs.at[i], err));
    return OSC_OK;
}
