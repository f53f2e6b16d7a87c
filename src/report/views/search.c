/* The encoder, each decode step and the search's own cost, inside a search node. */
#include "report/views/views.h"

void osc_view_search(const osc_view *view)
{
    const osc_search *search = &view->facts->scopes.at[0].search;
    osc_table *data =
        osc_report_data(view->report, "search_steps", "step,part,dur_us,tokens_fed", false);
    if (!search->passes.len)
        return;
    osc_ints steps = {0};
    double steps_ns = 0, whole_ns = (double)search->dur_ns;
    for (size_t i = 0; i < search->passes.len; i++) {
        const osc_search_pass *pass = &search->passes.at[i];
        OSC_CELLS(data, osc_count(i), osc_text(i ? "decode" : "encoder"), osc_time(pass->dur_ns),
                  osc_count(pass->tokens_fed < 0 ? NAN : (double)pass->tokens_fed));
        if (i && OSC_PUSH(view->scratch, steps, pass->dur_ns))
            steps_ns += (double)pass->dur_ns;
    }
    double first_ns = (double)search->passes.at[0].dur_ns,
           step_ns = osc_median(steps.at, steps.len);
    osc_table *record = osc_report_record(view->report, "search");
    osc_record_add(record, "op", osc_text(search->node->op));
    osc_record_add(record, "encoder_us", osc_time(first_ns));
    osc_record_add(record, "steps", osc_count(steps.len));
    osc_record_add(record, "step_us", osc_time(step_ns));
    osc_record_add(record, "own_us", osc_time(search->own_ns));
    if (view->screen->by)
        return;
    osc_table *screen =
        osc_report_screen(view->report, "Inside the search (profiled),Count,Each,Total,Share");
    OSC_CELLS(screen, osc_text("encoder or prompt"), osc_count(1), osc_time(first_ns),
              osc_time(first_ns), osc_share(first_ns / whole_ns));
    OSC_CELLS(screen, osc_text("decode steps"), osc_count(steps.len), osc_time(step_ns),
              osc_time(steps_ns), osc_share(steps_ns / whole_ns));
    OSC_CELLS(screen, osc_text("scoring and reordering"), osc_blank(), osc_blank(),
              osc_time(search->own_ns), osc_share((double)search->own_ns / whole_ns));
}
