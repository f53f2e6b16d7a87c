/* Reads and writes whole files. */
#include "io/file.h"

#include "io/protection.h"
#include "io/writer.h"
#include "os/mapping.h"

#include <errno.h>

osc_status osc_file_map(const char *path, size_t max_bytes, osc_str *out, osc_error *err)
{
    osc_protect_input(path);
    return osc_mapping_open(path, max_bytes, out, err);
}

void osc_file_unmap(osc_str mapping)
{
    osc_mapping_close(mapping);
}

osc_status osc_file_check_writable(const char *path, osc_error *err)
{
    if (osc_is_folder(path))
        return osc_file_cannot_write(path, EISDIR, err);
    osc_arena arena = {0};
    const char *target = osc_link_follow(&arena, path);
    int problem = osc_is_special(path) ? osc_path_check_writable(path)
                  : target             ? osc_path_check_writable(osc_folder_of(&arena, target))
                                       : ELOOP;
    osc_arena_free(&arena);
    OSC_TRY(osc_protection_add_output(path, err));
    return problem ? osc_file_cannot_write(path, problem, err) : OSC_OK;
}

osc_status osc_file_write(const char *path, osc_str bytes, osc_error *err)
{
    osc_writer writer;
    OSC_TRY(osc_writer_open(&writer, path, err));
    osc_writer_add(&writer, bytes);
    return osc_writer_finish(&writer, OSC_OK, err);
}

osc_status osc_file_copy(const char *from, const char *to, osc_error *err)
{
    osc_writer writer;
    OSC_TRY(osc_writer_open(&writer, to, err));
    return osc_writer_finish(&writer, osc_writer_add_file(&writer, from, err), err);
}
