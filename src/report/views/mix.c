/* Which requests of a data set were timed. */
#include "report/views/views.h"

#include "base/units.h"

enum { MOST_SHOWN_DIMS = 4 };

static const char *ranges_text(osc_arena *arena, const osc_request_mix *mix)
{
    osc_buf text = {.arena = arena};
    for (size_t i = 0, shown = 0; i < mix->dims.len && shown < MOST_SHOWN_DIMS; i++) {
        const osc_dim_range *dim = &mix->dims.at[i];
        if (dim->least < dim->most)
            osc_buf_printf(&text, "%s%s %lld to %lld (mean %s)", shown++ ? ", " : "", dim->name,
                           (long long)dim->least, (long long)dim->most,
                           osc_show_number(dim->mean).text);
    }
    return text.len ? osc_buf_string(&text) : "all of one shape";
}

void osc_view_mix(osc_report *report, const osc_request_mix *mix)
{
    if (!mix)
        return;
    const char *typical = mix->typical_label;
    osc_texts timed = mix->labels.len ? mix->labels : (osc_texts){.at = &typical, .len = 1};
    osc_table *record = osc_report_record(report, "mix");
    osc_record_add(record, "path", osc_text(mix->path));
    osc_record_add(record, "requests", osc_count(mix->total));
    osc_record_add(record, "timed", osc_list(&timed));
    osc_record_add(record, "typical", osc_text(typical));
    osc_table *data = osc_report_data(report, "mix_dims", "name,min,mean,max", false);
    for (size_t i = 0; i < mix->dims.len; i++) {
        const osc_dim_range *dim = &mix->dims.at[i];
        OSC_CELLS(data, osc_text(dim->name), osc_count(dim->least), osc_number(dim->mean),
                  osc_count(dim->most));
    }
    osc_shown total = osc_show_many(mix->total, "request");
    if (mix->requests.len)
        osc_report_line(report, "Data", "timed %zu of %s in %s, %s; a time is the mean per request",
                        mix->requests.len, total.text, mix->path, ranges_text(&report->arena, mix));
    else
        osc_report_line(report, "Data", "generating from %s, of median size among %s", typical,
                        total.text);
    osc_report_notes(report, &mix->notes);
}
