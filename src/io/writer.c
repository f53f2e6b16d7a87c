/* A hidden draft beside the file, renamed over it at the end. */
#include "io/writer.h"

#include "io/protection.h"
#include "os/environment.h"
#include "os/file.h"
#include "os/stream.h"

#include <errno.h>

static const char stdout_name[] = "stdout";

static FILE *open_draft(osc_writer *w)
{
    /* A link keeps pointing at the file that is replaced. */
    if (!(w->target = osc_link_follow(&w->arena, w->path))) {
        errno = ELOOP;
        return NULL;
    }
    FILE *file;
    int attempt = 0;
    do {
        w->draft =
            osc_arena_printf(&w->arena, "%s/.ortscope-%d-%d", osc_folder_of(&w->arena, w->target),
                             osc_process_id(), attempt++);
        file = osc_stream_open(w->draft, OSC_STREAM_CREATE);
    } while (!file && errno == EEXIST);
    if (file)
        osc_file_copy_permissions(w->target, w->draft);
    return file;
}

osc_status osc_writer_open(osc_writer *writer, const char *path, osc_error *err)
{
    if (path)
        OSC_TRY(osc_protection_check(path, err));
    *writer = (osc_writer){.path = path = path ? path : stdout_name};
    writer->file = path == stdout_name    ? osc_stream_duplicate(stdout)
                   : osc_is_special(path) ? osc_stream_open(path, OSC_STREAM_WRITE)
                                          : open_draft(writer);
    if (writer->file)
        return OSC_OK;
    int problem = errno;
    osc_arena_free(&writer->arena);
    return osc_file_cannot_write(path, problem, err);
}

void osc_writer_put(osc_writer *writer, osc_str bytes)
{
    if (!writer->problem && !osc_stream_write(writer->file, bytes.at, bytes.len))
        writer->problem = errno;
}

void osc_writer_add(osc_writer *writer, osc_str bytes)
{
    if (writer->encode)
        writer->encode(writer, bytes, false);
    else
        osc_writer_put(writer, bytes);
    writer->bytes += bytes.len;
}

osc_status osc_writer_add_file(osc_writer *writer, const char *path, osc_error *err)
{
    osc_protect_input(path);
    FILE *file = osc_stream_open(path, OSC_STREAM_READ);
    if (!file)
        return osc_file_cannot_read(path, errno, err);
    char piece[1 << 16];
    for (size_t len; !writer->problem && (len = fread(piece, 1, sizeof piece, file));)
        osc_writer_add(writer, (osc_str){piece, len});
    osc_status status = ferror(file) ? osc_file_cannot_read(path, errno, err) : OSC_OK;
    fclose(file);
    return status;
}

static int replace(const char *draft, const char *target)
{
    int problem = osc_file_rename(draft, target);
    if (!problem)
        osc_protection_note_written(target);
    return problem;
}

osc_status osc_writer_finish(osc_writer *writer, osc_status status, osc_error *err)
{
    if (writer->encode)
        writer->encode(writer, OSC_STR(""), true);
    /* The file may have been read since the draft was opened. */
    if (status == OSC_OK && writer->draft)
        status = osc_protection_check(writer->path, err);
    int problem = writer->problem;
    if (status == OSC_OK && !problem && !osc_stream_sync(writer->file))
        problem = errno;
    if (fclose(writer->file) != 0 && !problem)
        problem = errno;
    if (status == OSC_OK && !problem && writer->draft)
        problem = replace(writer->draft, writer->target);
    if ((status != OSC_OK || problem) && writer->draft)
        osc_file_remove(writer->draft);
    osc_arena_free(&writer->arena);
    return status == OSC_OK && problem ? osc_file_cannot_write(writer->path, problem, err) : status;
}

osc_status osc_writer_put_in_place(const char *finished, const char *path, osc_error *err)
{
    OSC_TRY(osc_protection_check(path, err));
    osc_arena arena = {0};
    const char *target = osc_is_special(path) ? NULL : osc_link_follow(&arena, path);
    bool renamed = target &&
                   (!osc_is_file(target) || osc_file_copy_permissions(target, finished) == 0) &&
                   replace(finished, target) == 0;
    osc_arena_free(&arena);
    if (renamed)
        return OSC_OK;
    /* A link may lead to another file system. Any other obstacle is met again, and reported. */
    osc_writer writer;
    OSC_TRY(osc_writer_open(&writer, path, err));
    OSC_TRY(osc_writer_finish(&writer, osc_writer_add_file(&writer, finished, err), err));
    osc_file_remove(finished);
    return OSC_OK;
}
