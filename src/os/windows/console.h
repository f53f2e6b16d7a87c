/* The console, which the main program shares with the shell that has started it. */
#ifndef OSC_OS_WINDOWS_CONSOLE_H
#define OSC_OS_WINDOWS_CONSOLE_H

/* Undoes what `osc_program_begin` has changed, since the shell would keep those settings. */
void osc_console_restore(void);

#endif
