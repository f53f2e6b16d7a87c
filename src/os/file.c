/* The questions about files that need no call of their own into the system. */
#include "os/file.h"

bool osc_is_file(const char *path)
{
    return osc_file_info_of(path).kind == OSC_PATH_FILE;
}

bool osc_is_folder(const char *path)
{
    return osc_file_info_of(path).kind == OSC_PATH_FOLDER;
}

bool osc_is_special(const char *path)
{
    return osc_file_info_of(path).kind == OSC_PATH_SPECIAL;
}

bool osc_is_same_file(const char *a, const char *b)
{
    osc_file_info first = osc_file_info_of(a), second = osc_file_info_of(b);
    return first.kind == OSC_PATH_FILE && second.kind == OSC_PATH_FILE &&
           first.device == second.device && first.number == second.number;
}

int64_t osc_file_size(const char *path)
{
    osc_file_info info = osc_file_info_of(path);
    return info.kind == OSC_PATH_FILE ? info.bytes : -1;
}

bool osc_is_same_place(osc_arena *arena, const char *a, const char *b)
{
    if (!osc_path_same(osc_basename(a), osc_basename(b)))
        return false;
    osc_file_info first = osc_file_info_of(osc_folder_of(arena, a));
    osc_file_info second = osc_file_info_of(osc_folder_of(arena, b));
    return first.kind == OSC_PATH_FOLDER && first.device == second.device &&
           first.number == second.number;
}

void osc_find_files(osc_arena *arena, const char *folder, const char *pattern, osc_texts *found)
{
    osc_find_prefixed(arena, osc_path_join(arena, folder, ""), pattern, found);
}
