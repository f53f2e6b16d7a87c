/* Feeds any bytes to the reader that FUZZ_READER names, and what it read to all that uses it. */
#include "experiment/changes.h"
#include "experiment/first_run.h"
#include "experiment/saved.h"
#include "io/json/config.h"
#include "model/graph/edit.h"
#include "model/onnx/model.h"
#include "model/onnx/save.h"
#include "report/render/render.h"
#include "report/views/commands.h"
#include "rewrite/bundle.h"
#include "trace/export/export.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void export_as(const osc_export_form *form, osc_analysis *analysis, osc_error *err)
{
    osc_writer writer;
    if (osc_writer_open(&writer, "/dev/null", err) != OSC_OK)
        return;
    osc_export_write(&(osc_export){&analysis->arena, analysis->timeline, &writer, .events = 0},
                     form, err);
    osc_writer_finish(&writer, OSC_OK, err);
}

/* Writing costs more than reading, so an input's size picks one format and one export for it. */
static void read_trace(const char *path, size_t size, osc_arena *arena, osc_error *err)
{
    const osc_format *formats[] = {&osc_format_text, &osc_format_json, &osc_format_csv,
                                   &osc_format_markdown, &osc_format_html};
    const osc_export_form *forms[] = {&osc_form_perfetto, &osc_form_speedscope, &osc_form_csv,
                                      &osc_form_jsonl};
    osc_report_request request = {.paths = {.at = &path, .len = 1}};
    osc_report_result result;
    osc_report report = {.command = "report"};
    if (osc_report_traces(&(osc_workspace){.max_events = 20000}, &request, &result, err) ==
            OSC_OK &&
        osc_view_report(&report, &(osc_screen){.by = ~0U}, &result, err) == OSC_OK) {
        formats[size % OSC_COUNT_OF(formats)]->render(&report, &(osc_style){80, false},
                                                      &(osc_buf){.arena = arena});
        export_as(forms[size % OSC_COUNT_OF(forms)], &result.analysis, err);
    }
    osc_report_close(&report);
    osc_report_result_close(&result);
}

static void read_model(const char *path, osc_error *err)
{
    osc_analysis analysis = {0};
    if (osc_analysis_open_model(&analysis, path, true, err) == OSC_OK && analysis.source &&
        osc_model_settle(analysis.source, err) == OSC_OK)
        osc_model_save(analysis.source, "/dev/null", NULL, NULL, err);
    osc_analysis_close(&analysis);
}

/* Inlining, inference, normalization and every rewrite, and then the writer. */
static void rewrite_model(const char *path, osc_arena *arena, osc_error *err)
{
    osc_bundle_request request = {0};
    osc_bundle_result result;
    osc_model *model;
    for (size_t i = 0; i < OSC_REWRITE_COUNT; i++)
        request.chosen[i] = request.allowed[i] = true;
    if (osc_model_open(path, &model, err) == OSC_OK && model &&
        osc_bundle_prepare(model, &request, err) == OSC_OK) {
        /* A model that could be prepared has no cycle, so no rewrite may fail on it. */
        if (osc_bundle_apply(model, &request, arena, &result, err) != OSC_OK)
            abort();
        osc_model_save(model, "/dev/null", NULL, NULL, err);
    }
    osc_model_close(model);
}

static void read_tensors(const char *path, osc_arena *arena, osc_error *err)
{
    osc_input_request request;
    if (osc_input_request_prepare(arena, &(osc_input_options){.files = {&path, 1, 1}}, "", NULL,
                                  &request, err) != OSC_OK)
        return;
    for (size_t i = 0; i < request.given.len; i++) {
        const osc_feed *feed = &request.given.at[i];
        void *copy = osc_arena_alloc(arena, feed->data.len, 1);
        if (feed->shape.type == OSC_STRING)
            osc_feed_strings(arena, feed);
        else if (copy)
            osc_feed_fill(feed, copy);
    }
}

static void read_saved(const char *path, osc_arena *arena, osc_error *err)
{
    osc_measurement measurement;
    osc_str config;
    bool is_report;
    if (osc_import_saved(arena, path, &measurement, &is_report, err) == OSC_OK && is_report)
        osc_find_changes(arena, &measurement, &measurement, true);
    if (osc_config_read(arena, path, &config, err) == OSC_OK &&
        osc_config_number(config, "model.context_length"))
        osc_config_text(arena, config, "model.decoder.filename");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *reader = getenv("FUZZ_READER");
    int fd = memfd_create("input", 0);
    if (!reader || fd < 0 || write(fd, data, size) != (ssize_t)size)
        abort();
    osc_arena arena = {0};
    osc_error err;
    const char *path = osc_arena_printf(&arena, "/proc/self/fd/%d", fd);
    if (osc_same(reader, "model"))
        read_model(path, &err);
    else if (osc_same(reader, "rewrite"))
        rewrite_model(path, &arena, &err);
    else if (osc_same(reader, "tensors"))
        read_tensors(path, &arena, &err);
    else if (osc_same(reader, "saved"))
        read_saved(path, &arena, &err);
    else
        read_trace(path, size, &arena, &err);
    osc_arena_free(&arena);
    close(fd);
    return 0;
}
