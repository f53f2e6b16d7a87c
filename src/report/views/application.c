/* A captured program as a whole: the time of each model, and the time outside them. */
#include "report/views/views.h"

#include "base/units.h"

enum { SCREEN_MODELS = 8 };

static double share_of(const osc_view *view, double ns)
{
    return ns / osc_application_ns(&view->facts->application);
}

static const char *label_of(const osc_view *view, const osc_model_time *model)
{
    return osc_trace_label(view->timeline->trace, model->label);
}

void osc_view_application_headline(const osc_view *view, const char *how)
{
    const osc_application *all = &view->facts->application;
    const osc_model_time *busiest = &all->models[all->ranked.at[0]];
    /* Any of the runs with no profile may be of a model that is busier still. */
    double lead_ns = busiest->time_ns - all->models[all->ranked.at[1]].time_ns;
    double unprofiled_ns = all->doing_ns[OSC_DOING_UNPROFILED];
    osc_buf line = {.arena = view->scratch};
    if (unprofiled_ns > lead_ns)
        osc_buf_printf(&line, "Runs with no profile take %s, and %s ",
                       osc_show_share(share_of(view, unprofiled_ns)).text, label_of(view, busiest));
    else
        osc_buf_printf(&line, "%s, the busiest of %zu models: ", label_of(view, busiest),
                       all->ranked.len);
    osc_report_headline(view->report, "%s%s of %s%s; %s is outside ONNX Runtime",
                        osc_buf_string(&line),
                        osc_show_share(share_of(view, busiest->time_ns)).text,
                        osc_show_time(osc_application_ns(all)).text, how,
                        osc_show_share(share_of(view, all->doing_ns[OSC_DOING_OUTSIDE])).text);
}

static void add_data(const osc_view *view)
{
    const osc_application *all = &view->facts->application;
    osc_table *data = osc_report_data(
        view->report, "models",
        "label,model,runs,time_us,share,run_sum_us,warmup_us,median_us,unprofiled_us", false);
    for (size_t i = 0; i < all->ranked.len; i++) {
        const osc_model_time *model = &all->models[all->ranked.at[i]];
        OSC_CELLS(data, osc_text(label_of(view, model)), osc_text(model->path),
                  osc_count(model->runs), osc_time(round(model->time_ns)),
                  osc_share(share_of(view, model->time_ns)), osc_time(model->sum_ns),
                  osc_time(model->warmup_ns), osc_time(model->median_ns),
                  osc_time(model->unprofiled_ns));
    }
    if (!all->ranked.len)
        return;
    const double *ns = all->doing_ns;
    osc_table *record = osc_report_record(view->report, "application");
    osc_record_add(record, "total_us", osc_time(osc_application_ns(all)));
    osc_record_add(record, "models_us", osc_time(ns[OSC_DOING_RUN]));
    osc_record_add(record, "outside_us", osc_time(ns[OSC_DOING_OUTSIDE]));
    osc_record_add(record, "outside_share", osc_share(share_of(view, ns[OSC_DOING_OUTSIDE])));
    osc_record_add(record, "load_us", osc_time(ns[OSC_DOING_LOAD]));
    osc_record_add(record, "no_profile_us", osc_time(ns[OSC_DOING_UNPROFILED]));
    osc_record_add(record, "recording_us", osc_time(ns[OSC_DOING_RECORDING]));
    osc_record_add(record, "unwatched_us", osc_time(ns[OSC_DOING_UNWATCHED]));
    osc_record_add(record, "overlap_us", osc_time(all->overlap_ns));
}

/* A row of the screen that is no one model. */
static void add_rest(const osc_view *view, osc_table *screen, const char *name, double ns)
{
    OSC_CELLS(screen, osc_text(name), osc_time(ns), osc_share(share_of(view, ns)));
    osc_table_end_row(screen);
}

static void add_screen(const osc_view *view)
{
    const osc_application *all = &view->facts->application;
    size_t rows = OSC_MIN(view->screen->top ? view->screen->top : SCREEN_MODELS, all->ranked.len);
    bool has_unprofiled = false;
    for (size_t i = 0; i < rows; i++)
        has_unprofiled |= !isnan(all->models[all->ranked.at[i]].unprofiled_ns);
    osc_table *screen = osc_report_screen(view->report, "Model,Total,Share,Runs,Median");
    if (!screen)
        return;
    screen->leads = true;
    if (has_unprofiled)
        osc_table_column(screen, "Unprofiled");
    double rest_ns = all->doing_ns[OSC_DOING_RUN];
    for (size_t i = 0; i < rows; i++) {
        const osc_model_time *model = &all->models[all->ranked.at[i]];
        rest_ns -= model->time_ns;
        OSC_CELLS(screen, osc_text(label_of(view, model)), osc_time(model->time_ns),
                  osc_share(share_of(view, model->time_ns)), osc_count(model->runs),
                  osc_time(model->median_ns));
        if (has_unprofiled)
            OSC_CELLS(screen,
                      isnan(model->unprofiled_ns) ? osc_blank() : osc_time(model->unprofiled_ns));
    }
    if (rows < all->ranked.len)
        add_rest(view, screen,
                 osc_arena_printf(view->scratch, "(%zu more)", all->ranked.len - rows),
                 fmax(rest_ns, 0));
    if (all->doing_ns[OSC_DOING_UNPROFILED] > 0)
        add_rest(view, screen, "(runs with no profile)", all->doing_ns[OSC_DOING_UNPROFILED]);
    if (all->doing_ns[OSC_DOING_LOAD] > 0)
        add_rest(view, screen, "(loading models)", all->doing_ns[OSC_DOING_LOAD]);
    add_rest(view, screen, "(outside ONNX Runtime)", all->doing_ns[OSC_DOING_OUTSIDE]);
}

static void add_lines(const osc_view *view)
{
    const osc_application *all = &view->facts->application;
    const double *ns = all->doing_ns;
    osc_report_line(view->report, "Outside",
                    "%s (%s) with no run in any thread: the program's own work, or waiting",
                    osc_show_time(ns[OSC_DOING_OUTSIDE]).text,
                    osc_show_share(share_of(view, ns[OSC_DOING_OUTSIDE])).text);
    if (!osc_view_has_several_models(view))
        return;
    osc_buf line = {.arena = view->scratch};
    osc_buf_printf(&line, "%s from the first run to the last",
                   osc_show_time(osc_application_ns(all)).text);
    if (ns[OSC_DOING_RECORDING] > 0)
        osc_buf_printf(&line, ", without the %s that recording added between runs",
                       osc_show_time(ns[OSC_DOING_RECORDING]).text);
    if (ns[OSC_DOING_UNWATCHED] > 0)
        osc_buf_printf(&line, "; the window was closed for another %s",
                       osc_show_time(ns[OSC_DOING_UNWATCHED]).text);
    if (all->overlap_ns > 0)
        osc_buf_printf(&line, "; runs overlap for %s, and share that time equally",
                       osc_show_time(all->overlap_ns).text);
    osc_report_line(view->report, "Total", "%s", osc_buf_string(&line));
}

void osc_view_application(const osc_view *view)
{
    const osc_application *all = &view->facts->application;
    add_data(view);
    if (all->ranked.len && view->timeline->runs.len > 1)
        add_lines(view);
    if (!osc_view_has_several_models(view))
        return;
    add_screen(view);

    if (all->ranked.len > OSC_MOST_JUDGED_MODELS)
        osc_report_note(
            view->report,
            "Findings cover the %d busiest of the %zu models; --select chooses other runs.",
            OSC_MOST_JUDGED_MODELS, all->ranked.len);
}
