/* What other options of the CUDA provider gained, and what keeps a run from being captured. */
#include "report/views/views.h"

#include "report/views/comparison.h"

static void add_obstacles(const osc_view *view)
{
    const osc_capture_check *capture = &view->facts->scopes.at[0].capture;
    if (!(capture->launches > 0))
        return;
    osc_table *data = osc_report_data(view->report, "capture_obstacles", "kind,example", false);
    for (int i = 0; i < OSC_CAPTURE_OBSTACLES; i++)
        if (capture->obstacles[i])
            OSC_CELLS(data, osc_text(osc_capture_obstacle_name((osc_capture_obstacle)i)),
                      osc_text(capture->obstacles[i]));
    const char *text = osc_obstacles_text(view->scratch, capture);
    const osc_live *live = view->facts->live;
    bool was_replayed = live && osc_trial_is_measured(&live->device_trials[OSC_TRY_CUDA_GRAPH]);
    if (text && live && !was_replayed && capture->launches >= OSC_LEAST_LAUNCHES)
        osc_report_line(view->report, "Capture", "no CUDA graph can replay this run: %s", text);
}

void osc_view_device_trials(const osc_view *view)
{
    const osc_live *live = view->facts->live;
    osc_table *data = NULL;
    for (int i = 0; live && i < OSC_DEVICE_TRIALS; i++) {
        const osc_device_trial *trial = &live->device_trials[i];
        if (!trial->option)
            continue;
        data = data ? data
                    : osc_report_data(view->report, "device_trials",
                                      "setting,ratio,ratio_low,ratio_high,error", false);
        OSC_CELLS(data, osc_text(osc_arena_printf(view->scratch, "ep-option.%s", trial->option)),
                  osc_number(trial->ratio.value), osc_number(trial->ratio.low),
                  osc_number(trial->ratio.high), osc_text(trial->failure));
        if (trial->failure)
            osc_report_note(view->report, "The trial of %s gave no time: %s", trial->option,
                            osc_one_line(view->scratch, trial->failure));
        else
            osc_report_line(view->report, "Tried", "with %s%s, a run takes %s the time",
                            trial->option, trial->fixed_dims.len ? " and fixed dimensions" : "",
                            osc_ratio_text(view->scratch, trial->ratio));
    }
    add_obstacles(view);
}
