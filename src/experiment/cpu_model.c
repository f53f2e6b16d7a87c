/* Reads the mark of each part of a model, and words the note. */
#include "experiment/cpu_model.h"

#include "model/onnx/model.h"
#include "model/onnx/optimized_for.h"
#include "os/shell.h"
#include "runtime/our_ops.h"

/* Those of the first part that has any, or NULL. */
static const char *cpu_only_changes(osc_arena *arena, const osc_model_folder *folder)
{
    const char *changes = NULL;
    for (osc_model_part part = 0; part < OSC_PARTS && !changes; part++) {
        osc_model *model = NULL;
        osc_error ignored;
        if (folder->parts[part] && osc_model_open(folder->parts[part], &model, &ignored) == OSC_OK)
            changes = osc_optimized_for_read(arena, model).cpu_only;
        osc_model_close(model);
    }
    return changes;
}

static const char *provider_flag(osc_arena *arena, const osc_setup *setup)
{
    if (setup->ep_library)
        return osc_arena_printf(arena, "--ep-library %s", osc_shell_word(arena, setup->ep_library));
    return setup->ep ? osc_arena_printf(arena, "--ep %s", osc_shell_word(arena, setup->ep))
                     : "the --ep of its " OSC_GENAI_CONFIG;
}

void osc_note_cpu_model(osc_arena *arena, const char *path, const osc_setup *setup,
                        osc_texts *notes)
{
    osc_model_folder folder = {.parts[OSC_PART_DECODER] = path};
    osc_error ignored;
    if (osc_setup_is_on_cpu(setup) && setup->ep)
        return;
    if (osc_names_model_folder(path) &&
        osc_model_folder_read(arena, path, &folder, &ignored) != OSC_OK)
        return;
    if (osc_setup_is_on_cpu(setup) && !folder.names_a_device)
        return;
    const char *changes = cpu_only_changes(arena, &folder);
    if (!changes)
        return;
    const char *note = osc_arena_printf(
        arena,
        "%s was optimized for the CPU (%.300s), and may be slower here than its original. Optimize "
        "the original with %s.",
        path, changes, provider_flag(arena, setup));
    for (size_t i = 0; i < notes->len; i++)
        if (osc_same(notes->at[i], note))
            return;
    OSC_PUSH(arena, *notes, note);
}
