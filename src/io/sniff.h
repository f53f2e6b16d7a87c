/* Recognises what people pass by mistake in place of a model, a trace or a tensor. */
#ifndef OSC_IO_SNIFF_H
#define OSC_IO_SNIFF_H

#include "base/text.h"

/* If `head`, the start of a file, shows a Git LFS pointer, a web page or an archive, says so and
 * what to do, as a phrase to put after the file's name. Otherwise NULL. */
const char *osc_sniff_mistake(osc_str head);

/* Whether the start of a file has the keys of a report of ours, and none of a trace. */
bool osc_sniff_is_report(const char *head);

#endif
