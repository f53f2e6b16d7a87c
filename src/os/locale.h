/* Makes printf spell numbers the same way, whichever locale an application has chosen. */
#ifndef OSC_OS_LOCALE_H
#define OSC_OS_LOCALE_H

/* The calling thread uses the C locale between these two calls. */
void *osc_locale_enter(void);
void osc_locale_leave(void *previous);

#endif
