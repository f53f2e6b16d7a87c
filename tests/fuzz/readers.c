/* Feeds any bytes to the reader that FUZZ_READER names, and what it read to all that uses it. */
#include "readers.h"

#include "capture/snapshot.h"
#include "experiment/changes.h"
#include "experiment/first_run.h"
#include "experiment/saved.h"
#include "io/json/config.h"
#include "model/graph/edit.h"
#include "model/inputs/text_file.h"
#include "model/onnx/model.h"
#include "model/onnx/optimized_for.h"
#include "model/onnx/save.h"
#include "os/dll.h"
#include "os/library.h"
#include "report/render/render.h"
#include "report/views/commands.h"
#include "rewrite/bundle.h"
#include "trace/export/export.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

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
void read_trace(const fuzz_input *in, osc_arena *arena, osc_error *err)
{
    const char *path = in->path;
    size_t size = in->bytes.len;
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

static void read_model(const fuzz_input *in, osc_arena *arena, osc_error *err)
{
    osc_snapshot_close(ortscope_hook_snapshot(NULL, in->bytes.at, in->bytes.len));
    osc_analysis analysis = {0};
    if (osc_analysis_open_model(&analysis, in->path, true, err) == OSC_OK && analysis.source) {
        osc_optimized_for_read(arena, analysis.source);
        if (osc_model_settle(analysis.source, err) == OSC_OK)
            osc_model_save(analysis.source, "/dev/null", NULL, NULL, err);
    }
    osc_analysis_close(&analysis);
}

/* Inlining, inference, normalization and every rewrite, and then the writer. */
static void rewrite_model(const fuzz_input *in, osc_arena *arena, osc_error *err)
{
    osc_bundle_request request = {0};
    osc_bundle_result result;
    osc_model *model;
    for (size_t i = 0; i < OSC_REWRITE_COUNT; i++)
        request.chosen[i] = request.allowed[i] = true;
    if (osc_model_open(in->path, &model, err) == OSC_OK && model &&
        osc_bundle_prepare(model, &request, err) == OSC_OK) {
        /* A model that could be prepared has no cycle, so no rewrite may fail on it. */
        if (osc_bundle_apply(model, &request, arena, &result, err) != OSC_OK)
            abort();
        osc_model_save(model, "/dev/null", NULL, NULL, err);
    }
    osc_model_close(model);
}

void fill_feeds(osc_arena *arena, const osc_feeds *feeds)
{
    for (size_t i = 0; i < feeds->len; i++) {
        const osc_feed *feed = &feeds->at[i];
        void *copy = osc_arena_alloc(arena, feed->data.len, 1);
        if (feed->shape.type == OSC_STRING)
            osc_feed_strings(arena, feed);
        else if (copy && feed->fill == OSC_FILL_DATA)
            osc_feed_fill(feed, copy);
    }
}

static void read_tensors(const fuzz_input *in, osc_arena *arena, osc_error *err)
{
    const char *path = in->path;
    osc_input_request request;
    if (osc_input_request_prepare(arena, &(osc_input_options){.files = {&path, 1, 1}}, "", NULL,
                                  &request, err) != OSC_OK)
        return;
    fill_feeds(arena, &request.given);
}

static void read_saved(const fuzz_input *in, osc_arena *arena, osc_error *err)
{
    osc_measurement measurement;
    osc_str config;
    bool is_report;
    if (osc_import_saved(arena, in->path, &measurement, &is_report, err) == OSC_OK && is_report)
        osc_find_changes(arena, &measurement, &measurement, true);
    if (osc_config_read(arena, in->path, &config, err) == OSC_OK &&
        osc_config_number(config, "model.context_length"))
        osc_config_text(arena, config, "model.decoder.filename");
}

static void read_texts(const fuzz_input *in, osc_arena *arena, osc_error *err)
{
    (void)arena;
    osc_text_file_split(in->path, "/dev/null", NULL, &(bool){false}, err);
}

static void read_library(const fuzz_input *in, osc_arena *arena, osc_error *err)
{
    (void)err;
    osc_texts names = {0};
    osc_library_needs(arena, in->path, &names);
    osc_dll_imports(arena, in->bytes, &names);
}

static fuzz_reader *reader_named(const char *name)
{
    static const struct {
        const char *names;
        fuzz_reader *read;
    } readers[] = {
        {"trace log nsight qnn", read_trace},
        {"model", read_model},
        {"rewrite", rewrite_model},
        {"tensors", read_tensors},
        {"saved", read_saved},
        {"texts", read_texts},
        {"library", read_library},
        {"folder", read_model_folder},
        {"requests", read_requests},
        {"spool", read_spool},
        {"names windows_names", read_names},
    };
    for (size_t i = 0; name && i < OSC_COUNT_OF(readers); i++)
        if (osc_among(name, readers[i].names))
            return readers[i].read;
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_reader *reader = reader_named(getenv("FUZZ_READER"));
    int fd = memfd_create("input", 0);
    if (!reader || fd < 0 || write(fd, data, size) != (ssize_t)size)
        abort();
    osc_arena arena = {0};
    osc_error err;
    reader(&(fuzz_input){.bytes = {(const char *)data, size},
                         .path = osc_arena_printf(&arena, "/proc/self/fd/%d", fd)},
           &arena, &err);
    osc_arena_free(&arena);
    close(fd);
    return 0;
}
