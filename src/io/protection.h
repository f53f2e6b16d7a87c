/* Makes sure that a command never writes a file that it reads, under whatever name or link.
 *
 * Every reader lists its file here, and so does the code that hands files to a worker. The writer
 * refuses any file on that list. Outputs are announced beforehand, so that a clash is found before
 * anything is measured.
 *
 * The lists belong to the process, and to one thread. They stay empty until the program turns
 * protection on, because an application that uses the library may well save over a file that it
 * once read. */
#ifndef OSC_IO_PROTECTION_H
#define OSC_IO_PROTECTION_H

#include "base/error.h"

/* Turn it off for a moment to look into an old output that is about to be replaced. Returns
 * whether it was on. */
bool osc_protection_enable(bool on);

/* Lists a file or a folder as read, if it exists. Accepts NULL. Returns whether it is new. */
bool osc_protect_input(const char *path);

/* Lists as read all files with this ending in a folder and one level below it, however many. */
void osc_protect_files_in(const char *folder, const char *ending);

/* Announces an output. Fails if it is an input, or another name for an earlier output. */
osc_status osc_protection_add_output(const char *path, osc_error *err);

/* Fails if an announced output has since turned out to be an input. */
osc_status osc_protection_check_outputs(osc_error *err);

/* For the writer: the check before it replaces `path`, and the notice that it has. What the command
 * has written itself, it may read and write again. */
osc_status osc_protection_check(const char *path, osc_error *err);
void osc_protection_note_written(const char *path);

#endif
