/* The console, which the main program shares with the shell that has started it. */
#ifndef OSC_OS_WINDOWS_CONSOLE_H
#define OSC_OS_WINDOWS_CONSOLE_H

/* The first lets it show UTF-8 and escape sequences. The second undoes that, since the shell or a
 * user's program would find those settings. */
void osc_console_prepare(void);
void osc_console_restore(void);

#endif
