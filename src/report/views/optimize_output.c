/* Says which files were changed, and gives the code that loads them on their device, or with our
 * operators. */
#include "report/views/optimize_output.h"

#include "base/provider.h"
#include "io/json/write.h"
#include "os/path.h"
#include "report/views/snippets.h"

enum { MOST_NAMES = 12 };

static void add_genai_provider(osc_buf *out, const osc_setup *setup)
{
    const char *provider = osc_json_quoted(out->arena, osc_provider_genai_name(setup->ep));
    osc_buf_printf(out, "config.clear_providers()\nconfig.append_provider(%s)\n", provider);
    for (size_t i = 0; i < setup->ep_options.len; i++) {
        const char *pair = setup->ep_options.at[i], *value = strchr(pair, '=');
        osc_buf_printf(
            out, "config.set_provider_option(%s, %s, %s)\n", provider,
            osc_json_quoted(out->arena, osc_str_copy(out->arena, osc_str_span(pair, value))),
            osc_json_quoted(out->arena, value + 1));
    }
}

/* Recent releases of genai refuse a library that lies outside the model's folder. */
static const char *loading_in_genai(osc_arena *arena, const osc_optimize_result *r)
{
    const char *folder = osc_json_quoted(arena, r->output_path);
    osc_buf out = {.arena = arena};
    if (r->device_setup)
        osc_add_python_preload(&out, &(osc_measured_session){.setup = r->device_setup,
                                                             .runtime = &r->runtime,
                                                             .version = r->version});
    if (r->ops_library)
        osc_buf_printf(&out,
                       "library = os.path.abspath(shutil.copy(%s, %s))\n"
                       "options = {\"session_options\": {\"custom_ops_library\": library}}\n",
                       osc_json_quoted(arena, r->ops_library), folder);
    osc_buf_printf(&out, "config = onnxruntime_genai.Config(%s)\n", folder);
    if (r->ops_library)
        osc_buf_text(&out, "config.overlay(json.dumps({\"model\": {\"decoder\": options}}))\n");
    if (r->device_setup && r->device_setup->ep)
        add_genai_provider(&out, r->device_setup);
    osc_buf_text(&out, "model = onnxruntime_genai.Model(config)");
    return osc_buf_string(&out);
}

/* The session in which the output was timed. */
static const char *loading_on_device(osc_arena *arena, const osc_optimize_result *r)
{
    osc_setup setup = *r->device_setup;
    setup.model = r->output_path;
    setup.our_ops = r->ops_library;
    osc_model_folder folder = r->folder ? *r->folder : (osc_model_folder){0};
    folder.path = r->output_path;
    if (r->folder && !folder.generates)
        setup.model =
            osc_path_join(arena, r->output_path, osc_part_name(r->folder, OSC_PART_DECODER));
    osc_measured_session session = {.setup = &setup,
                                    .runtime = &r->runtime,
                                    .version = r->version,
                                    .generates = r->prompt_tokens > 0};
    return osc_setup_as_python(arena, &session, folder.generates ? &folder : NULL);
}

/* A plugin provider is chosen by its devices, for which we print no code. */
static bool is_for_named_device(const osc_optimize_result *r)
{
    return r->is_changed && r->device_setup && r->device_setup->ep && !r->device_setup->ep_library;
}

static const char *loading_code(osc_arena *arena, const osc_optimize_result *r)
{
    if (r->folder && r->folder->is_genai)
        return loading_in_genai(arena, r);
    if (is_for_named_device(r))
        return loading_on_device(arena, r);
    const char *registering = osc_arena_printf(arena, "options.register_custom_ops_library(%s)",
                                               osc_json_quoted(arena, r->ops_library));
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

static void add_loading_code(osc_report *report, const osc_optimize_result *r)
{
    const char *code =
        r->ops_library || is_for_named_device(r) ? loading_code(&report->arena, r) : NULL;
    osc_record_add(osc_report_record(report, "result"), "python", osc_text(code));
    if (code && !r->ops_library)
        osc_report_callout(
            report, (osc_callout){.title = "The output is made for this device",
                                  .message = "On another provider it may be slower than the input.",
                                  .fix = osc_arena_printf(&report->arena,
                                                          "Load it as it was timed:\n%s", code)});
    if (!r->ops_library)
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
    add_loading_code(report, result);
    if (result->folder)
        add_files(report, result);
    else
        add_data_note(report, result);
}
