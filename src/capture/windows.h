/* Windows that an application opens on itself. They share one spool, which lasts while any is open.
 */
#ifndef OSC_CAPTURE_WINDOWS_H
#define OSC_CAPTURE_WINDOWS_H

#include "capture/hook.h"

/* A number that no other model has. */
uint64_t osc_capture_new_model(void);

/* Makes a session one of a model's, under `label` if that is not NULL. */
osc_status osc_capture_add_to_model(osc_watched_session *session, uint64_t model, const char *label,
                                    osc_error *err);

/* Frees a model's sessions for another. They stay in the windows that are open on it. */
void osc_capture_close_model(uint64_t model);

/* A window over a model's sessions, unless `model` is 0, and over those listed. */
osc_status osc_capture_start(uint64_t model, osc_watched_session *const *sessions, size_t count,
                             ortscope_window **out, osc_error *err);

/* Takes the runs `numbers`, which ascend, from the spool in `folder`. */
typedef osc_status osc_collector(const char *folder, const osc_ints *numbers, void *context,
                                 osc_error *err);

/* Closes the window, waits until its runs are in the spool, collects them and frees it. */
osc_status osc_capture_end(ortscope_window *window, osc_collector *collect, void *context,
                           osc_error *err);

#endif
