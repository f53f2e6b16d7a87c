/* Says which files were changed, and gives the code that loads our operators with them. */
#include "report/views/optimize_output.h"

#include "io/json/write.h"
#include "report/views/snippets.h"

enum { MOST_NAMES = 12 };

static const char *quoted(osc_arena *arena, const char *text)
{
    osc_buf out = {.arena = arena};
    osc_json_write_string(&out, text);
    return osc_buf_string(&out);
}

/* Recent releases of genai refuse a library that lies outside the model's folder. */
static const char *loading_in_genai(osc_arena *arena, const osc_optimize_result *r)
{
    const char *folder = quoted(arena, r->output_path);
    return osc_arena_printf(arena,
                            "library = os.path.abspath(shutil.copy(%s, %s))\n"
                            "options = {\"session_options\": {\"custom_ops_library\": library}}\n"
                            "config = onnxruntime_genai.Config(%s)\n"
                            "config.overlay(json.dumps({\"model\": {\"decoder\": options}}))\n"
                            "model = onnxruntime_genai.Model(config)",
                            quoted(arena, r->ops_library), folder, folder);
}

static const char *loading_code(osc_arena *arena, const osc_optimize_result *r)
{
    if (r->folder && r->folder->is_genai)
        return loading_in_genai(arena, r);
    const char *registering = osc_arena_printf(arena, "options.register_custom_ops_library(%s)",
                                               quoted(arena, r->ops_library));
    if (!r->folder)
        return registering;
    const char *loading =
        r->folder->generates
            ? osc_arena_printf(arena, "model = %s)",
                               osc_optimum_loader(arena, r->folder, r->output_path))
            : "# In Optimum, pass session_options=options to from_pretrained.";
    return osc_arena_printf(arena, "options = onnxruntime.SessionOptions()\n%s\n%s", registering,
                            loading);
}

static void add_library(osc_report *report, const osc_optimize_result *r)
{
    const char *code = r->ops_library ? loading_code(&report->arena, r) : NULL;
    osc_record_add(osc_report_record(report, "result"), "python", osc_text(code));
    if (!code)
        return;
    bool is_genai = r->folder && r->folder->is_genai;
    bool is_for_cuda = osc_same(osc_basename(r->ops_library), OSC_CUDA_OPS_LIBRARY);
    const char *fix = osc_arena_printf(
        &report->arena,
        "%s the library, whose path Python's ortscope.ops_library(%s) also gives:\n%s",
        is_genai ? "genai wants it in the model's folder. Copy and name" : "Register",
        is_for_cuda ? "\"cuda\"" : "", code);
    osc_report_callout(report,
                       (osc_callout){.title = "The whole gain needs ortscope's operators",
                                     .message = "Without their library the model still runs, with "
                                                "standard operators in their place.",
                                     .fix = fix});
}

static void add_data_note(osc_report *report, const osc_optimize_result *r)
{
    if (r->data.place == OSC_DATA_OWN)
        osc_report_note(report, "The output's weights are in %s: keep it beside the output.",
                        r->data.name);
    else if (r->data.place != OSC_DATA_NONE)
        osc_report_note(report, "The output's external data, such as %s, is %s.", r->data.name,
                        r->data.place == OSC_DATA_SHARED
                            ? "the input's own: keep it beside the output"
                            : "a copy beside it");
}

static void add_files_line(osc_report *report, const osc_optimize_result *r, osc_file_action action,
                           const char *label)
{
    osc_buf names = {.arena = &report->arena};
    size_t count = 0;
    /* Models come first, since it matters most whether they were changed. */
    for (int models = 1; models >= 0; models--) {
        for (size_t i = 0; i < r->files.len; i++) {
            const osc_output_file *file = &r->files.at[i];
            if (file->action == action && osc_ends(file->name, ".onnx") == models &&
                count++ < MOST_NAMES)
                osc_buf_join(&names, ", ", file->name);
        }
    }
    if (count > MOST_NAMES)
        osc_buf_printf(&names, " and %zu more", count - MOST_NAMES);
    if (count)
        osc_report_line(report, label, "%s", osc_buf_string(&names));
}

static bool is_in_use(const osc_model_folder *folder, const char *name)
{
    for (osc_model_part part = 0; part < OSC_PARTS; part++)
        if (folder->parts[part] && osc_same(osc_part_name(folder, part), name))
            return true;
    return false;
}

static void add_files(osc_report *report, const osc_optimize_result *r)
{
    static const char *const actions[] = {[OSC_FILE_COPIED] = "copied",
                                          [OSC_FILE_REWRITTEN] = "rewritten",
                                          [OSC_FILE_LEFT_OUT] = "left out"};
    osc_table *data = osc_report_data(report, "files", "name,action,rewrites", false);
    bool has_other_models = false;
    for (size_t i = 0; i < r->files.len; i++) {
        const osc_output_file *file = &r->files.at[i];
        OSC_CELLS(data, osc_text(file->name), osc_text(actions[file->action]),
                  osc_list(&file->rewrites));
        has_other_models |= osc_ends(file->name, ".onnx") && !is_in_use(r->folder, file->name);
    }
    add_files_line(report, r, OSC_FILE_REWRITTEN, "Rewritten");
    add_files_line(report, r, OSC_FILE_COPIED, "Copied");
    add_files_line(report, r, OSC_FILE_LEFT_OUT, "Left out");
    if (has_other_models)
        osc_report_note(report, "%s, so the folder's other ONNX files are only copied.",
                        r->folder->is_genai
                            ? "Of a genai model only the decoder is rewritten"
                            : "Only the files that Optimum loads by default are rewritten");
}

void osc_view_optimize_output(osc_report *report, const osc_optimize_result *result)
{
    add_library(report, result);
    if (result->folder)
        add_files(report, result);
    else
        add_data_note(report, result);
}
