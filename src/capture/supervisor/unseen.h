/* The programs that `record` cannot see, and what their users can do instead. */
#ifndef OSC_CAPTURE_SUPERVISOR_UNSEEN_H
#define OSC_CAPTURE_SUPERVISOR_UNSEEN_H

#include "base/arena.h"

/* Whole sentences, for a program in which no session was seen. */
extern const char *const osc_unseen_advice;

/* Fails if the program's file already shows that its runs would not be seen. */
osc_status osc_unseen_check(osc_arena *arena, const char *program, osc_error *err);

#endif
