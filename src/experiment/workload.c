/* Asks model/inputs about each timed request. */
#include "experiment/workload.h"

#include "base/units.h"
#include "experiment/first_run.h"
#include "model/inputs/batch.h"

#include <math.h>

static osc_status output_seconds(osc_client *client, osc_audio_format format,
                                 const osc_feeds *feeds, int64_t items, double *seconds,
                                 osc_error *err)
{
    osc_saved_outputs outputs;
    OSC_TRY(osc_client_save_outputs(client, feeds, &client->workspace->arena, &outputs, err));
    *seconds = osc_audio_output_seconds(format, &client->opened.outputs, &outputs.tensors, items);
    osc_saved_outputs_close(&outputs);
    return OSC_OK;
}

static osc_status add_request(osc_client *client, const osc_model *model, osc_audio_format format,
                              const osc_feeds *feeds, osc_workload *sum, osc_error *err)
{
    const osc_opened *ports = &client->opened;
    osc_input_batch batch = osc_batch_find(&client->workspace->arena, model, &ports->inputs, feeds);
    format = osc_audio_format_fed(format, feeds);
    double seconds = osc_audio_input_seconds(format, &ports->inputs, feeds, batch.items);
    if (isnan(seconds) && format.sample_rate > 0 && osc_audio_output(&ports->outputs)) {
        OSC_TRY(output_seconds(client, format, feeds, batch.items, &seconds, err));
        sum->audio_is_output = true;
    }
    sum->items += (double)batch.items;
    sum->is_batched |= batch.name && batch.items > 1;
    sum->audio_s += seconds;
    sum->sample_rate = OSC_MAX(format.sample_rate, 0);
    return OSC_OK;
}

osc_status osc_workload_measure(osc_client *client, const osc_input_options *options,
                                const osc_model *model, osc_input_plan *plan, osc_workload *out,
                                osc_error *err)
{
    osc_arena *arena = &client->workspace->arena;
    osc_audio_format format = osc_audio_format_chosen(options, client->model, model);
    int64_t count = osc_pass_runs(plan->mix);
    const osc_feeds *requests =
        plan->mix && plan->mix->requests.len ? plan->mix->requests.at : &plan->feeds;
    *out = (osc_workload){0};
    for (int64_t i = 0; i < count; i++) {
        double before = out->items;
        OSC_TRY(add_request(client, model, format, &requests[i], out, err));
        out->items_vary |= (out->items - before) * (double)i != before;
    }
    out->items /= (double)count;
    out->audio_s = out->audio_s > 0 ? out->audio_s / (double)count : 0;
    if (options->sample_rate && out->audio_s == 0)
        OSC_PUSH(arena, plan->notes,
                 "There is no real-time factor: neither the first input nor the first output is a "
                 "waveform. For a spectrogram, put its hop_length and feature_size in a "
                 "preprocessor_config.json beside the model.");
    else if (options->sample_rate && options->sample_rate != out->sample_rate)
        OSC_PUSH(arena, plan->notes,
                 osc_arena_printf(arena, "--sample-rate is not used, since the inputs say %lld Hz.",
                                  (long long)out->sample_rate));
    if (out->audio_is_output)
        OSC_TRY(osc_client_feed(client, &plan->feeds, err));
    return osc_arena_status(arena, err);
}

double osc_real_time_factor(const osc_workload *workload, double run_ns)
{
    return workload->audio_s > 0 ? run_ns / OSC_SECOND / workload->audio_s : NAN;
}
