/* Windows' rules are those of Microsoft's "Naming Files, Paths, and Namespaces". */
#include "os/path.h"

#define SEPARATORS (OSC_HAS_WINDOWS_PATHS ? "\\/" : "/")

static bool starts_with_drive(const char *path)
{
    return (*path | 0x20) >= 'a' && (*path | 0x20) <= 'z' && path[1] == ':';
}

static size_t drive_length(const char *path)
{
    return OSC_HAS_WINDOWS_PATHS && starts_with_drive(path) ? 2 : 0;
}

static bool starts_with_server(const char *path)
{
    return OSC_HAS_WINDOWS_PATHS && osc_is_separator(path[0]) && osc_is_separator(path[1]);
}

/* The length of what has no folder above it: "/", "C:", "C:\" or "\\server\share\". */
static size_t root_length(const char *path)
{
    size_t len = drive_length(path);
    if (starts_with_server(path)) {
        len = 2 + strcspn(path + 2, SEPARATORS);
        if (path[len])
            len += 1 + strcspn(path + len + 1, SEPARATORS);
    }
    return len + osc_is_separator(path[len]);
}

const char *osc_basename(const char *path)
{
    const char *name = path + drive_length(path);
    for (const char *at = name; *at; at++)
        if (osc_is_separator(*at))
            name = at + 1;
    return name;
}

bool osc_path_has_folder(const char *path)
{
    return osc_basename(path) != path;
}

const char *osc_folder_of(osc_arena *arena, const char *path)
{
    size_t name_at = (size_t)(osc_basename(path) - path);
    if (!name_at)
        return ".";
    return osc_str_copy(arena, (osc_str){path, OSC_MAX(name_at - 1, root_length(path))});
}

const char *osc_path_join(osc_arena *arena, const char *folder, const char *name)
{
    const char *last = osc_basename(folder);
    if (!*last)
        return osc_arena_printf(arena, "%s%s", folder, name);
    /* Windows takes slashes too, but a folder that was written with backslashes gets one more. */
    bool has_backslash = last > folder && last[-1] == '\\';
    return osc_arena_printf(arena, "%s%c%s", folder, has_backslash ? '\\' : '/', name);
}

const char *osc_path_beside(osc_arena *arena, const char *file, const char *name)
{
    return osc_path_join(arena, osc_folder_of(arena, file), name);
}

const char *osc_path_trim(osc_arena *arena, const char *path)
{
    osc_str trimmed = osc_str_of(path);
    for (size_t root = root_length(path);
         trimmed.len > root && osc_is_separator(path[trimmed.len - 1]);)
        trimmed.len--;
    return osc_str_copy(arena, trimmed);
}

bool osc_path_is_absolute(const char *path)
{
    if (!OSC_HAS_WINDOWS_PATHS)
        return *path == '/';
    return starts_with_server(path) || osc_path_is_from_windows(path);
}

bool osc_path_is_from_windows(const char *path)
{
    return osc_starts(path, "\\\\") ||
           (starts_with_drive(path) && (path[2] == '\\' || path[2] == '/'));
}

static int folded(char c)
{
    if (!OSC_HAS_WINDOWS_PATHS)
        return c;
    return c == '\\' ? '/' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* What follows `prefix` in `path`, or NULL if it starts otherwise. */
static const char *after(const char *path, const char *prefix)
{
    for (; *prefix; path++, prefix++)
        if (folded(*path) != folded(*prefix))
            return NULL;
    return path;
}

bool osc_path_same(const char *a, const char *b)
{
    const char *rest = after(a, b);
    return rest && !*rest;
}

bool osc_path_ends(const char *path, const char *ending)
{
    size_t len = strlen(path), ending_len = strlen(ending);
    return len >= ending_len && osc_path_same(path + len - ending_len, ending);
}

const char *osc_path_below(const char *path, const char *folder)
{
    const char *rest = *folder ? after(path, folder) : NULL;
    if (!rest || !*rest || !*osc_basename(folder))
        return rest;
    return osc_is_separator(*rest) ? rest + 1 : NULL;
}

/* Such a name means the device in every folder, and with any extension. */
static bool names_a_device(osc_str name)
{
    char stem[8] = "";
    size_t len = OSC_MIN(strcspn(name.at, "."), name.len);
    while (len && name.at[len - 1] == ' ')
        len--;
    if (len >= sizeof stem)
        return false;
    for (size_t i = 0; i < len; i++)
        stem[i] = (char)folded(name.at[i]);
    if (osc_starts(stem, "com") || osc_starts(stem, "lpt"))
        return osc_among(stem + 3, "0 1 2 3 4 5 6 7 8 9 \xc2\xb9 \xc2\xb2 \xc2\xb3");
    return osc_among(stem, "con prn aux nul conin$ conout$");
}

static bool name_escapes(osc_str name)
{
    if (!OSC_HAS_WINDOWS_PATHS)
        return osc_str_equal(name, OSC_STR(".."));
    /* Windows drops dots and spaces from the end of a name, so ".. " may climb too. */
    bool climbs = osc_str_starts(name, OSC_STR("..")) && strspn(name.at, ". ") >= name.len;
    return climbs || memchr(name.at, ':', name.len) || names_a_device(name);
}

bool osc_path_escapes(const char *name)
{
    if (osc_is_separator(*name))
        return true;
    for (const char *at = name; *(at += strspn(at, SEPARATORS));) {
        osc_str part = {at, strcspn(at, SEPARATORS)};
        if (name_escapes(part))
            return true;
        at += part.len;
    }
    return false;
}

osc_texts osc_path_list_split(osc_arena *arena, const char *list)
{
    osc_texts folders = {0};
    for (const char *at = list; at && *(at += strspn(at, OSC_LIST_SEPARATORS));) {
        osc_str folder = {at, strcspn(at, OSC_LIST_SEPARATORS)};
        at += folder.len;
        if (OSC_HAS_WINDOWS_PATHS && folder.len > 2 && *folder.at == '"' && at[-1] == '"')
            folder = (osc_str){folder.at + 1, folder.len - 2};
        OSC_PUSH(arena, folders, osc_str_copy(arena, folder));
    }
    return folders;
}
