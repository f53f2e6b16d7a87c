/* The sections of a report that set variants side by side. */
#ifndef OSC_REPORT_VIEWS_COMPARISON_H
#define OSC_REPORT_VIEWS_COMPARISON_H

#include "experiment/comparison.h"
#include "report/views/views.h"

/* Such as "1.07x (1.05 to 1.09)". */
const char *osc_ratio_text(osc_arena *arena, osc_interval ratio);

/* The ratio without its interval, which is too wide to read after the few rounds of a screening. */
const char *osc_screened_ratio_text(osc_arena *arena, osc_interval ratio);

/* Such as "7.2% slower" or "1.43 times faster". */
const char *osc_difference_text(osc_arena *arena, double ratio);

/* Whether the screen says where a variant's time differs. That a larger batch takes longer is no
 * news. */
static inline bool osc_is_explained(const osc_comparison *c, const osc_comparison_row *row)
{
    return osc_is_clear(row) && !(osc_batch_varies(c) && row->variant.serving.items !=
                                                             c->rows.at[0]->variant.serving.items);
}

/* A message with its lines joined by semicolons. */
const char *osc_one_line(osc_arena *arena, const char *text);

void osc_view_comparison_headline(osc_report *report, const osc_comparison *comparison);

/* The `variants` list and the lists of changes, with their tables and notes. */
void osc_view_comparison(osc_report *report, const osc_screen *screen,
                         const osc_comparison *comparison);
void osc_view_changes(osc_report *report, const osc_screen *screen,
                      const osc_comparison *comparison);

#endif
