/* Saves a draft in the form that its rewrites ask for, and marks what it was optimized for. */
#include "workflows/optimize/optimizer.h"

#include "os/machine.h"
#include "os/path.h"
#include "runtime/our_ops.h"
#include "workflows/optimize/cpu_guard.h"

static osc_storage storage_of(osc_rewrite_set rewrites)
{
    osc_storage storage = OSC_STORED_AS_IT_WAS;
    OSC_EACH_REWRITE (r, rewrites)
        storage = OSC_MAX(storage, osc_rewrites[r]->storage);
    return storage;
}

static const char *target_name(const osc_optimizer *o)
{
    const osc_setup *setup = &o->request->run.setup;
    if (osc_setup_is_on_cpu(setup))
        return "CPU";
    return setup->ep ? osc_provider_append_name(setup->ep) : osc_basename(setup->ep_library);
}

static const char *runtime_and_machine(const osc_optimizer *o)
{
    osc_machine machine = osc_machine_detect("");
    bool is_on_cpu = osc_setup_is_on_cpu(&o->request->run.setup);
    return osc_arena_printf(&o->workspace->arena, "ONNX Runtime %s%s%s on one kind of CPU (%s)",
                            o->client.version, is_on_cpu ? "" : " with the provider ",
                            is_on_cpu ? "" : target_name(o),
                            *machine.cpu_name ? machine.cpu_name : machine.architecture);
}

/* Of a rewrite that was applied for the CPU. */
static bool suits_only_cpu(const osc_rewrite *rewrite)
{
    return rewrite->cpu_only || rewrite->uses_kernels || rewrite->storage >= OSC_STORED_OPTIMIZED;
}

osc_optimized_for osc_draft_optimized_for(const osc_optimizer *o, const osc_draft *draft)
{
    osc_optimized_for entries = o->input_was_for;
    if (!draft->applied)
        return entries;
    entries.target = target_name(o);
    if (storage_of(draft->applied) >= OSC_STORED_OPTIMIZED)
        entries.tied_to = runtime_and_machine(o);
    osc_buf names = {.arena = &o->workspace->arena};
    osc_buf_text(&names, entries.cpu_only ? entries.cpu_only : "");
    OSC_EACH_REWRITE (r, osc_setup_is_on_cpu(&o->request->run.setup) ? draft->applied : 0)
        if (suits_only_cpu(osc_rewrites[r]) &&
            !strstr(osc_buf_string(&names), osc_rewrites[r]->name))
            osc_buf_join(&names, ", ", osc_rewrites[r]->name);
    entries.cpu_only = names.len ? osc_buf_string(&names) : NULL;
    return entries;
}

/* Always with a data file of its own. Without one, ORT leaves a large model's references pointing
 * at the input's data, which does not lie beside the new file. */
static osc_status save_through_runtime(osc_optimizer *o, osc_setup setup, osc_storage storage,
                                       const osc_model_file *file, osc_error *err)
{
    osc_arena *arena = &o->workspace->arena;
    osc_texts config = {0};
    for (size_t i = 0; i < setup.config.len; i++)
        OSC_PUSH(arena, config, setup.config.at[i]);
    OSC_PUSH(arena, config,
             osc_arena_printf(arena, "session.optimized_model_external_initializers_file_name=%s",
                              o->files.own_data_name));
    if (storage == OSC_STORED_PREPACKED)
        OSC_PUSH(arena, config, "session.save_external_prepacked_constant_initializers=1");
    OSC_TRY(osc_arena_status(arena, err));
    setup.config = config;
    setup.optimized_path = file->path;
    osc_client client;
    osc_status status = osc_client_start(&client, o->workspace, o->client.runtime, err);
    if (status == OSC_OK)
        status = osc_client_open(&client, &setup, err);
    osc_client_stop(&client);
    return status == OSC_OK ? osc_add_cpu_guard(file->path, err) : status;
}

static osc_status preoptimize(osc_optimizer *o, bool may_be_published, osc_storage storage,
                              osc_draft *draft, osc_error *err)
{
    osc_model_file source = draft->file;
    osc_status status =
        osc_output_files_place_with_own_data(&o->files, may_be_published, &draft->file, err);
    if (status == OSC_OK) {
        status = save_through_runtime(o, draft->setup, storage, &draft->file, err);
        /* A provider that compiles nodes, such as TensorRT, cannot save them. */
        if (status != OSC_OK && !osc_is_fatal(status)) {
            draft->why_unsaved = osc_arena_printf(&o->workspace->arena,
                                                  "ONNX Runtime cannot save it: %s", err->message);
            status = OSC_OK;
        }
    }
    osc_output_files_discard(&o->files, &source);
    draft->setup.model = draft->file.path;
    return status;
}

osc_status osc_draft_save(osc_optimizer *o, osc_model *model, bool may_be_published,
                          osc_draft *draft, osc_error *err)
{
    osc_storage storage = storage_of(draft->applied);
    osc_optimized_for_write(model, osc_draft_optimized_for(o, draft));
    OSC_TRY(osc_output_files_save(&o->files, model, may_be_published, storage == OSC_STORED_MAPPED,
                                  &draft->file, err));
    draft->setup = o->request->run.setup;
    draft->setup.model = draft->file.path;
    OSC_TRY(osc_setup_our_ops(o->workspace, model, &draft->setup, err));
    if (storage >= OSC_STORED_OPTIMIZED)
        return preoptimize(o, may_be_published, storage, draft, err);
    /* The input has run here in spite of its guard, so its layout is this machine's. */
    return o->input_has_guard ? osc_add_cpu_guard(draft->file.path, err) : OSC_OK;
}
