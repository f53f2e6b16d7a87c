/* A hidden draft beside the file, renamed over it at the end. */
#include "io/writer.h"

#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static const char stdout_name[] = "stdout";

static int open_draft(osc_writer *w)
{
    /* A link keeps pointing at the file that is replaced. */
    const char *real = osc_real_path(&w->arena, w->path);
    w->target = real ? real : w->path;
    int fd, attempt = 0;
    do {
        w->draft = osc_arena_printf(&w->arena, "%s/.ortscope-%ld-%d",
                                    osc_folder_of(&w->arena, w->target), (long)getpid(), attempt++);
        fd = open(w->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (fd < 0 && errno == EEXIST);
    struct stat old;
    if (fd >= 0 && stat(w->target, &old) == 0)
        fchmod(fd, old.st_mode & 0777);
    return fd;
}

osc_status osc_writer_open(osc_writer *writer, const char *path, osc_error *err)
{
    *writer = (osc_writer){.path = path = path ? path : stdout_name};
    int fd = path == stdout_name    ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
             : osc_is_special(path) ? open(path, O_WRONLY | O_CLOEXEC)
                                    : open_draft(writer);
    if (fd >= 0 && (writer->file = fdopen(fd, "w")))
        return OSC_OK;
    int problem = errno;
    if (fd >= 0)
        close(fd);
    if (fd >= 0 && writer->draft)
        unlink(writer->draft);
    osc_arena_free(&writer->arena);
    return osc_file_cannot_write(path, problem, err);
}

void osc_writer_put(osc_writer *writer, osc_str bytes)
{
    if (!writer->problem && bytes.len && fwrite(bytes.at, bytes.len, 1, writer->file) != 1)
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
    FILE *file = fopen(path, "rbe");
    if (!file)
        return osc_file_cannot_read(path, errno, err);
    char piece[1 << 16];
    for (size_t len; !writer->problem && (len = fread(piece, 1, sizeof piece, file));)
        osc_writer_add(writer, (osc_str){piece, len});
    osc_status status = ferror(file) ? osc_file_cannot_read(path, errno, err) : OSC_OK;
    fclose(file);
    return status;
}

osc_status osc_writer_finish(osc_writer *writer, osc_status status, osc_error *err)
{
    if (writer->encode)
        writer->encode(writer, OSC_STR(""), true);
    int problem = writer->problem;
    if (status == OSC_OK && !problem &&
        (fflush(writer->file) != 0 ||
         (fsync(fileno(writer->file)) != 0 && errno != EINVAL && errno != EROFS)))
        problem = errno;
    if (fclose(writer->file) != 0 && !problem)
        problem = errno;
    if (status == OSC_OK && !problem && writer->draft && rename(writer->draft, writer->target) != 0)
        problem = errno;
    if ((status != OSC_OK || problem) && writer->draft)
        unlink(writer->draft);
    osc_arena_free(&writer->arena);
    return status == OSC_OK && problem ? osc_file_cannot_write(writer->path, problem, err) : status;
}
