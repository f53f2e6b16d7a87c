/* Files and folders by name. A function that returns an int gives 0, or an errno value. */
#ifndef OSC_OS_FILE_H
#define OSC_OS_FILE_H

#include "os/path.h"

/* Room for any path that the system accepts. */
enum { OSC_PATH_BYTES = 4096 };

extern const char osc_null_device[]; /* discards what is written to it */
extern const char osc_stdin_path[];  /* names whatever stdin reads */

typedef enum {
    OSC_PATH_MISSING,
    OSC_PATH_FILE,
    OSC_PATH_FOLDER,
    OSC_PATH_SPECIAL, /* a device or a pipe */
} osc_path_kind;

typedef struct {
    osc_path_kind kind;
    uint64_t device, number; /* together they identify the file, whatever name leads to it */
    int64_t bytes, modified_ns;
} osc_file_info;

/* Follows links. All zeros if `path` leads nowhere. */
osc_file_info osc_file_info_of(const char *path);

bool osc_is_file(const char *path);
bool osc_is_folder(const char *path);
bool osc_is_special(const char *path);
bool osc_is_same_file(const char *a, const char *b);

/* Whether two paths have the same name in the same folder. Only the folder has to exist. */
bool osc_is_same_place(osc_arena *arena, const char *a, const char *b);

/* The size of a regular file in bytes, or -1. */
int64_t osc_file_size(const char *path);

/* What this account can still write to the file system that holds `path`, or -1. */
int64_t osc_free_disk_bytes(const char *path);

/* Whether anything has this name, even a link that leads nowhere. */
bool osc_path_exists(const char *path);

/* Whether this account may write to a file, or create files in a folder. */
int osc_path_check_writable(const char *path);

/* `path` with every link resolved, or NULL if it does not exist. */
const char *osc_real_path(osc_arena *arena, const char *path);

/* The name at the end of a chain of links, which need not exist; `path` itself if it is no link.
 * NULL if the links form a loop. */
const char *osc_link_follow(osc_arena *arena, const char *path);

/* Makes `path` a symbolic link to `target`. */
int osc_link_make(const char *target, const char *path);

/* Removes a file or a link, but never what a link leads to. */
int osc_file_remove(const char *path);

/* Both are atomic, and stay within one file system. The first replaces `to`; the second fails with
 * EEXIST if that name is taken, so that only one of several processes can win it. */
int osc_file_rename(const char *from, const char *to);
int osc_file_rename_no_replace(const char *from, const char *to);

/* Gives the file `to` the permissions of `from`, and its owner and group where that is allowed. */
int osc_file_copy_permissions(const char *from, const char *to);

/* Creates a file of these pieces that only its owner may use, or fails and leaves none. It never
 * replaces one, and raises no signal at the process's limit for the size of a file. */
int osc_file_create_private(const char *path, const osc_str *pieces, size_t count);

/* Adds bytes to an existing file in one piece, whatever other processes append meanwhile. */
int osc_file_append(const char *path, osc_str bytes);

/* Adds the paths that match `pattern` below the literal `folder`, sorted by name. */
void osc_find_files(osc_arena *arena, const char *folder, const char *pattern, osc_texts *found);

/* The same, for paths that start with the literal `prefix`. */
void osc_find_prefixed(osc_arena *arena, const char *prefix, const char *pattern, osc_texts *found);

/* Calls `visit` with each name in a folder that does not start with a dot, in no order. */
int osc_folder_list(const char *path, void (*visit)(void *context, const char *name),
                    void *context);

/* Makes `path` this process's current folder. */
int osc_folder_enter(const char *path);

/* Creates one folder, or fails with EEXIST if the name is taken. Only its owner may enter the
 * second kind. */
int osc_folder_make_new(const char *path);
int osc_folder_make_private(const char *path);

/* Creates `path` and its parents. */
osc_status osc_folder_make(const char *path, osc_error *err);

/* Creates a private folder in `parent`, or in the system's temporary folder if that is NULL. */
osc_status osc_folder_make_temporary(osc_arena *arena, const char *parent, const char **out,
                                     osc_error *err);

/* Removes a folder and all in it, following no link. Accepts NULL. */
void osc_folder_remove(const char *path);

/* Each fails with the advice that fits `errno_value`. */
osc_status osc_file_cannot_read(const char *path, int errno_value, osc_error *err);
osc_status osc_file_cannot_write(const char *path, int errno_value, osc_error *err);

#endif
