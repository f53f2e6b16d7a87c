/* No setting helps a load or a peak as much as storing the model otherwise does, so `tune` has
 * `optimize` try the rewrites for that, which leave the arithmetic as it is. */
#include "workflows/tune/tuning.h"

#include "io/file.h"

/* The share of a --time for each of the races that this takes. */
#define RACE_SHARE 0.1

/* A name in the current folder that nothing has yet, such as "model.tuned.onnx". */
static const char *unused_name(osc_arena *arena, const char *model_path)
{
    bool is_folder = osc_is_folder(model_path);
    const char *real = is_folder ? osc_real_path(arena, model_path) : NULL;
    osc_str stem = osc_str_of(osc_names_model_folder(model_path) && !is_folder
                                  ? "model"
                                  : osc_basename(real ? real : model_path));
    const char *extension = osc_names_model_folder(model_path) ? "" : ".onnx";
    stem.len -= *extension && osc_ends(stem.at, extension) ? strlen(extension) : 0;
    for (int number = 1;; number++) {
        const char *name =
            osc_arena_printf(arena, "%.*s.tuned%s%s", (int)stem.len, stem.at,
                             number > 1 ? osc_arena_printf(arena, "-%d", number) : "", extension);
        if (!osc_path_exists(name) && !osc_path_exists(osc_arena_printf(arena, "%s.data", name)))
            return name;
    }
}

static osc_optimize_request request_for(osc_tuning *t)
{
    osc_arena *arena = &t->workspace->arena;
    const osc_tune_request *tune = &t->request;
    osc_optimize_request request = {.run = tune->run,
                                    .generation = tune->generation,
                                    .output_path = tune->save_model
                                                       ? tune->save_model
                                                       : unused_name(arena, tune->run.setup.model),
                                    .skips_unchanged_output = !tune->save_model,
                                    .goal = tune->goal,
                                    .skip = tune->skip,
                                    .margin = tune->margin};
    request.run.schedule.time_ns = (int64_t)ceil(RACE_SHARE * (double)tune->run.schedule.time_ns);
    for (size_t r = 0; r < OSC_REWRITE_COUNT; r++)
        if (osc_rewrites[r]->family == OSC_FAMILY_LOADING)
            OSC_PUSH(arena, request.only, osc_rewrites[r]->name);
    return request;
}

osc_status osc_store_model(osc_tuning *t, osc_error *err)
{
    osc_arena *arena = &t->workspace->arena;
    osc_optimize_request request = request_for(t);
    osc_optimize_result *stored = OSC_NEW(arena, osc_optimize_result, 1);
    OSC_TRY(osc_arena_status(arena, err));
    osc_status status = osc_optimize(t->workspace, &request, stored, err);
    if (status != OSC_OK && (osc_is_fatal(status) || status == OSC_USAGE || t->request.save_model))
        return status;
    if (status != OSC_OK) {
        OSC_PUSH(arena, t->result->notes,
                 osc_arena_printf(arena,
                                  "Only settings were tried, and no other form of the model: %s.",
                                  err->message));
        return OSC_OK;
    }
    t->result->storage = stored;
    t->result->model_path =
        stored->is_changed || t->request.save_model ? stored->output_path : NULL;
    if (!stored->is_changed)
        return OSC_OK;
    osc_candidate *candidate;
    OSC_TRY(osc_tuning_add(t, t->start, &(osc_texts){0}, stored->output_path, &candidate, err));
    candidate->row.path = candidate->run.setup.model = stored->output_path;
    OSC_TRY(osc_tuning_prepare(t, candidate, err));
    if (candidate->row.variant.failure || candidate->row.agreement.verdict == OSC_OUTPUTS_DIFFER)
        osc_tuning_record(t, t->start, candidate);
    else
        t->base.candidate = candidate;
    return OSC_OK;
}

void osc_withdraw_model(osc_tuning *t)
{
    osc_optimize_result *stored = t->result->storage;
    if (!stored || !stored->is_changed || t->request.save_model)
        return;
    t->result->is_storage_withdrawn = true;
    t->result->model_path = NULL;
}

void osc_remove_stored_model(const osc_optimize_result *stored)
{
    if (stored->folder) {
        osc_folder_remove(stored->output_path);
    } else {
        osc_file_remove(stored->output_path);
        if (stored->data.place == OSC_DATA_OWN)
            osc_file_remove(stored->data.name);
    }
}
