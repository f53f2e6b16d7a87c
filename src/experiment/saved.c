/* Takes from a report what a comparison needs. Members may come in any order. */
#include "experiment/saved.h"

#include "base/summary.h"
#include "experiment/measurement.h"
#include "io/json/config.h"
#include "io/json/members.h"
#include "io/json/scan.h"
#include "io/sniff.h"
#include "io/source.h"

#include <math.h>

/* A trace in a wrapper is an object too, and may be too large to read whole. */
static osc_status may_be_report(const char *path, bool *out, osc_error *err)
{
    char head[4096] = {0};
    osc_source *source;
    OSC_TRY(osc_source_open(path, NULL, &source, err));
    osc_status status = OSC_OK;
    for (size_t len = 0, got = 1; got && len + 1 < sizeof head && status == OSC_OK; len += got)
        status = osc_source_read(source, head + len, sizeof head - 1 - len, &got, err);
    osc_source_close(source);
    *out = *osc_json_skip_space(head) == '{' && osc_sniff_is_report(head);
    return status;
}

static const char *text_of(osc_arena *arena, osc_str object, const char *key)
{
    const char *text = osc_member_text(arena, object, key);
    return text ? text : "";
}

static double time_ns(osc_str object, const char *key)
{
    return osc_member_number(object, key, 3);
}

static osc_node_times read_entries(osc_arena *arena, osc_str list, const char *name_key,
                                   double runs, const char *phase)
{
    osc_node_times entries = {0};
    for (osc_str item; osc_next_item(&list, &item);) {
        if (phase && !osc_same(text_of(arena, item, "phase"), phase))
            continue;
        double host_ns = time_ns(item, "estimated_run_us");
        host_ns = isnan(host_ns) ? time_ns(item, "self_us") / runs : host_ns;
        osc_node_time entry = {.name = text_of(arena, item, name_key),
                               .op = text_of(arena, item, "op"),
                               .provider = text_of(arena, item, "provider"),
                               .sizes = "",
                               .family = "",
                               .calls = osc_member_number(item, "calls", 0) / runs,
                               .ns = fmax(fmax(host_ns, time_ns(item, "device_us") / runs), 0),
                               .step = OSC_NONE};
        entry.op = osc_compared_op(arena, entry.name, entry.op, entry.provider);
        for (osc_str sources = osc_member(item, "sources"), name; osc_next_item(&sources, &name);)
            if (*name.at == '"')
                OSC_PUSH(arena, entry.sources, osc_value_text(arena, name));
        OSC_PUSH(arena, entries, entry);
    }
    return entries;
}

static void read_conditions(osc_arena *arena, osc_str report, osc_measurement *out)
{
    osc_str runtime = osc_member(report, "runtime");
    double threads = osc_member_number(runtime, "threads", 0);
    out->version = osc_member_text(arena, runtime, "version");
    out->conditions[OSC_CPU] = osc_member_text(arena, osc_member(report, "machine"), "cpu");
    out->conditions[OSC_THREADS] = threads > 0 ? osc_arena_printf(arena, "%.0f", threads) : NULL;
    osc_buf inputs = {.arena = arena};
    for (osc_str list = osc_member(report, "inputs"), input; osc_next_item(&list, &input);) {
        osc_buf sizes = {.arena = arena};
        for (osc_str shape = osc_member(input, "shape"), size; osc_next_item(&shape, &size);)
            osc_buf_join(&sizes, ",", osc_str_copy(arena, size));
        osc_buf_printf(&inputs, "%s[%s]", inputs.len ? " " : "", osc_buf_string(&sizes));
    }
    out->conditions[OSC_INPUTS] = inputs.len ? osc_buf_string(&inputs) : NULL;
}

static void read_latency(osc_arena *arena, osc_str report, osc_measurement *out)
{
    osc_str latency = osc_member(report, "latency"), trace = osc_member(report, "trace");
    double samples = fmax(osc_member_number(latency, "samples", 0), 0);
    out->times_ns[OSC_WHOLE] =
        osc_summary_interval(&(osc_summary){.count = (size_t)samples,
                                            .min = time_ns(latency, "min_us"),
                                            .max = time_ns(latency, "max_us"),
                                            .median = time_ns(latency, "median_us"),
                                            .median_low = time_ns(latency, "median_low_us"),
                                            .median_high = time_ns(latency, "median_high_us")});
    out->profiled = osc_member_is(latency, "profiled", "true");
    out->mixed = osc_member_is(latency, "mixed_phases", "true");
    out->runs = samples;
    out->load_ns = fmax(time_ns(latency, "load_us"), 0);
    out->peak_bytes = fmax(osc_member_number(latency, "peak_memory_bytes", 0), 0);
    out->items = fmax(osc_member_number(latency, "items", 9) / 1e9, 0);
    out->audio_s = fmax(osc_member_number(latency, "audio_s", 9) / 1e9, 0);
    out->concurrency = fmax(osc_member_number(latency, "concurrency", 0), 0);
    /* The nodes are summed over the profiled runs, which need not be the timed ones. */
    double runs = fmax(osc_member_number(trace, "selected_runs", 0), 1), calls = 0,
           device_ns = time_ns(trace, "device_us");
    out->nodes = read_entries(arena, osc_member(report, "nodes"), "name", runs, NULL);
    out->kernels = read_entries(arena, osc_member(report, "kernels"), "kernel", runs, NULL);
    for (size_t i = 0; i < out->nodes.len; i++)
        calls += out->nodes.at[i].calls;
    /* Only the gaps between nodes are left to tell the profiler's cost, which is about 1.4 times
     * them and under 12 us a node. */
    out->profiler_ns = fmin(fmin(1.4 * time_ns(trace, "outside_us") / runs, 12e3 * calls),
                            0.95 * out->times_ns[OSC_WHOLE].value);
    if (out->runs == 0 && isnan(out->times_ns[OSC_WHOLE].value) && device_ns > 0)
        out->times_ns[OSC_WHOLE].value = device_ns;
}

/* Its last row, which is the one that was profiled. */
static void read_generation(osc_arena *arena, osc_str report, osc_measurement *out)
{
    osc_str row = {0};
    for (osc_str list = osc_member(report, "generation"), item; osc_next_item(&list, &item);)
        row = item;
    out->batch = (int64_t)fmax(osc_member_number(row, "batch", 0), 0);
    out->prompt_tokens = (int64_t)fmax(osc_member_number(row, "prompt_tokens", 0), 0);
    out->new_tokens = (int64_t)fmax(osc_member_number(row, "new_tokens", 0), 0);
    osc_interval first = {time_ns(row, "ttft_us"), time_ns(row, "ttft_low_us"),
                          time_ns(row, "ttft_high_us")};
    double scale = (double)out->batch * 1e15, steps = (double)(out->new_tokens - 1);
    osc_interval step = {scale / osc_member_number(row, "decode_tok_s", 6),
                         scale / osc_member_number(row, "decode_tok_s_high", 6),
                         scale / osc_member_number(row, "decode_tok_s_low", 6)};
    out->times_ns[OSC_WHOLE] = out->times_ns[OSC_FIRST_TOKEN] = first;
    out->times_ns[OSC_DECODE_STEP] = step;
    if (steps > 0)
        out->times_ns[OSC_WHOLE] =
            (osc_interval){first.value + steps * step.value, first.low + steps * step.low,
                           first.high + steps * step.high};
    out->runs = osc_member_number(row, "generations", 0);
    out->load_ns = fmax(time_ns(osc_member(report, "model"), "load_us"), 0);
    out->peak_bytes = fmax(osc_member_number(row, "peak_memory_bytes", 0), 0);
    out->phase = "decode";
    out->nodes = read_entries(arena, osc_member(report, "phase_ops"), "op", NAN, out->phase);
    for (size_t i = 0; i < out->nodes.len; i++)
        out->nodes.at[i].name = "";
}

osc_status osc_import_saved(osc_arena *arena, const char *path, osc_measurement *out,
                            bool *is_report, osc_error *err)
{
    OSC_TRY(may_be_report(path, is_report, err));
    osc_str report;
    if (!*is_report)
        return OSC_OK;
    OSC_TRY(osc_config_read(arena, path, &report, err));
    double schema = osc_member_number(report, "schema", 0);
    const char *command = text_of(arena, report, "command");
    if (isnan(schema) && osc_member(report, "schema").at)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: its \"schema\" is not a number; pass the report as ortscope saved it",
                        path);
    if (!(*is_report = schema >= 0))
        return OSC_OK;
    if (schema > OSC_SCHEMA)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: has schema %.0f; update ortscope to read it", path,
                        schema);
    *out = (osc_measurement){.times_ns = {OSC_NO_INTERVAL, OSC_NO_INTERVAL, OSC_NO_INTERVAL}};
    read_conditions(arena, report, out);
    (osc_same(command, "generate") ? read_generation : read_latency)(arena, report, out);
    if (!(out->times_ns[OSC_WHOLE].value > 0))
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: is a report of `%s` that holds no latency; save one with `ortscope "
                        "profile MODEL -o FILE.json`",
                        path, command);
    return osc_arena_status(arena, err);
}
