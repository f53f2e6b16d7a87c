/* The inputs that a model was fed. */
#include "report/views/views.h"

void osc_view_inputs(const osc_view *view, const osc_input_plan *plan)
{
    enum { MOST_DIMS = 6 };
    osc_report *report = view->report;
    osc_table *data = osc_report_data(report, "inputs", "name,type,shape,values",
                                      osc_screen_in_csv(view->screen, OSC_BY_INPUT));
    size_t rows = osc_screen_rows(view->screen, OSC_BY_INPUT, 0);
    osc_table *screen = rows ? osc_report_screen(report, "Input,Shape,Values") : NULL;
    size_t given = 0;
    for (size_t i = 0; i < plan->feeds.len; i++) {
        const osc_feed *feed = &plan->feeds.at[i];
        osc_ints dims = {feed->shape.dims, feed->shape.rank, 0};
        osc_cell values = osc_text(osc_feed_values_text(view->scratch, feed));
        OSC_CELLS(data, osc_text(feed->name), osc_text(osc_dtype_name(feed->shape.type)),
                  osc_sizes(&dims), values);
        OSC_CELLS(i < rows ? screen : NULL, osc_text(feed->name),
                  osc_text(osc_shape_text(view->scratch, &feed->shape)), values);
        given += feed->source != NULL;
    }
    osc_report_line(report, "Inputs", "%s%s", osc_feeds_text(view->scratch, &plan->feeds),
                    !plan->feeds.len           ? ""
                    : plan->mix                ? " (a typical request)"
                    : !given                   ? " (generated)"
                    : given == plan->feeds.len ? " (from files)"
                                               : " (partly from files)");

    data = osc_report_data(report, "dims", "name,size", false);
    osc_buf line = {.arena = view->scratch};
    for (size_t i = 0; i < plan->dims.len; i++) {
        const osc_dim *dim = &plan->dims.at[i];
        OSC_CELLS(data, osc_text(dim->name), osc_count(dim->size));
        if (i < MOST_DIMS)
            osc_buf_printf(&line, "%s%s=%lld", i ? ", " : "", dim->name, (long long)dim->size);
    }
    if (line.len && !plan->mix && given < plan->feeds.len)
        osc_report_line(report, "--dim", "%s%s", osc_buf_string(&line),
                        plan->dims.len > MOST_DIMS ? ", ..." : "");
    osc_view_mix(report, plan->mix);
    osc_report_notes(report, &plan->notes);
}
