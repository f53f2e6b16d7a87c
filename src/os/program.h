/* The start of the main program. Our libraries never call this. */
#ifndef OSC_OS_PROGRAM_H
#define OSC_OS_PROGRAM_H

/* Takes the arguments of main, and gives them in UTF-8. From then on the standard streams pass
 * bytes on unchanged, and a terminal reads them as UTF-8. Even stderr may need fflush. */
char **osc_program_begin(int *argc, char **argv);

#endif
