/* The operation on files that POSIX lacks. */
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int osc_file_rename_no_replace(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS)
        return errno;
    /* NFS and some other file systems lack that flag, but a hard link never replaces either. */
    if (link(from, to) != 0)
        return errno;
    unlink(from);
    return 0;
}
