/* The folder for a bug report, and in it a model of the slow node alone. */
#include "workflows/bisect/stages.h"

#include "io/file.h"
#include "io/writer.h"
#include "model/onnx/write.h"
#include "workflows/bisect/cut.h"

#include <errno.h>

#define USUAL_FOLDER "ortscope-bisect"

osc_status osc_bisect_check_folder(const osc_bisect_result *b, osc_error *err)
{
    static const char *const files[] = {OSC_REPRO_REPORT, OSC_REPRO_MODEL, OSC_REPRO_INPUTS};
    osc_arena *arena = &b->workspace->arena;
    const char *folder = b->request->save_repro;

    if (!folder)
        return OSC_OK;
    for (size_t i = 0; i < OSC_COUNT_OF(files); i++)
        if (osc_path_exists(osc_path_join(arena, folder, files[i])))
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "--save-repro %s: already holds %s; name another folder", folder,
                            files[i]);
    const char *nearest = folder;
    while (!osc_path_exists(nearest) && !osc_same(nearest, osc_folder_of(arena, nearest)))
        nearest = osc_folder_of(arena, nearest);
    if (!osc_is_folder(nearest))
        return osc_file_cannot_write(folder, ENOTDIR, err);
    int problem = osc_path_check_writable(nearest);
    return problem ? osc_file_cannot_write(folder, problem, err) : OSC_OK;
}

osc_status osc_bisect_make_folder(osc_bisect_result *b, osc_error *err)
{
    const char *folder = b->request->save_repro;
    if (folder) {
        OSC_TRY(osc_bisect_check_folder(b, err));
        OSC_TRY(osc_folder_make(folder, err));
    } else {
        folder = USUAL_FOLDER;
        for (int n = 2, problem; (problem = osc_folder_make_new(folder)) != 0; n++) {
            if (problem != EEXIST)
                return osc_file_cannot_write(folder, problem, err);
            folder = osc_arena_printf(&b->workspace->arena, USUAL_FOLDER "-%d", n);
        }
    }
    b->folder = folder;
    return OSC_OK;
}

static bool among(const osc_texts *names, const char *name)
{
    for (size_t i = 0; i < names->len; i++)
        if (osc_same(names->at[i], name))
            return true;
    return false;
}

/* Of operator `op`, or of any for NULL. */
static const osc_node_time *worst_node(const osc_changes *changes, const char *op)
{
    for (size_t i = 0; i < changes->nodes.len; i++) {
        const osc_change *change = &changes->nodes.at[i];
        if (osc_change_ns(change) > 0 && change->main && change->main->sources.len &&
            (!op || osc_same(change->op, op)))
            return change->main;
    }
    return NULL;
}

/* The model's nodes behind the one that lost most, and any that the good build fused with them. */
static bool *slow_nodes(const osc_bisect_result *b, osc_arena *arena, const osc_model *model)
{
    const osc_changes *changes = &b->pair[1].changes;
    const osc_node_time *slowest = changes->op ? worst_node(changes, changes->op) : NULL;
    /* An operator that ORT inserted has no node in the model. */
    if (!slowest && changes->kind == OSC_CHANGE_GRAPH)
        slowest = worst_node(changes, NULL);
    bool *wanted = slowest ? OSC_NEW(arena, bool, model->nodes.len) : NULL;
    osc_texts labels = {0};
    const osc_node_times *theirs = &b->good->candidate->measurement.nodes;
    for (size_t i = 0; wanted && i <= theirs->len; i++) {
        const osc_texts *sources = i < theirs->len ? &theirs->at[i].sources : &slowest->sources;
        bool shares = false;
        for (size_t k = 0; k < sources->len; k++)
            shares |= among(&slowest->sources, sources->at[k]);
        for (size_t k = 0; shares && k < sources->len; k++)
            OSC_PUSH(arena, labels, sources->at[k]);
    }
    for (size_t n = 0; wanted && n < model->nodes.len; n++)
        wanted[n] = among(&labels, osc_node_label(arena, model, &model->nodes.at[n]));
    return wanted;
}

/* ORT reads external data only from the model's own folder, and follows no link out of it. */
static osc_status bring_external_data(osc_arena *arena, const osc_model *model, const char *folder,
                                      osc_error *err)
{
    for (size_t i = 0; i < model->weights.len; i++) {
        const char *file = model->weights.at[i].file;
        const char *to = file ? osc_path_join(arena, folder, file) : NULL;
        if (!to || osc_is_file(to))
            continue;
        const char *from = osc_path_beside(arena, model->path, file);
        OSC_TRY(osc_folder_make(osc_folder_of(arena, to), err));
        OSC_TRY(osc_file_copy(from, to, err));
    }
    return OSC_OK;
}

/* Runs the whole model once on the good build, and gives the values on the edge of the cut. */
static osc_status probe(osc_bisect_result *b, osc_arena *arena, const osc_cut *cut, osc_feeds *seen,
                        osc_error *err)
{
    const osc_variant *good = &b->pair[0].variant;
    osc_setup setup = good->setup;
    OSC_TRY(osc_workspace_path(b->workspace, ".probe", &setup.model, err));
    const char *folder = setup.model;
    OSC_TRY(osc_folder_make(folder, err));
    OSC_TRY(bring_external_data(arena, cut->model, folder, err));
    setup.model = osc_path_join(arena, folder, osc_basename(cut->model->path));
    /* Optimizers may fold or pack the very values that are wanted. */
    setup.opt_level = 0;
    osc_writer writer;
    OSC_TRY(osc_writer_open(&writer, setup.model, err));
    osc_writer_add(&writer, cut->model->file);
    osc_writer_add(&writer, osc_cut_probe(arena, cut));
    OSC_TRY(osc_writer_finish(&writer, osc_arena_status(arena, err), err));
    osc_client client;
    osc_status status =
        osc_client_begin(&client, b->workspace, good->runtime, &setup, &good->feeds, err);
    if (status == OSC_OK)
        status = osc_client_outputs(&client, arena, seen, err);
    osc_process_stop(&client.process, 0, NULL);
    osc_folder_remove(folder);
    return status;
}

static osc_status write_inputs(osc_arena *arena, const char *folder, const osc_feeds *inputs,
                               osc_error *err)
{
    OSC_TRY(osc_folder_make(folder, err));
    for (size_t i = 0; i < inputs->len; i++) {
        osc_buf tensor = {.arena = arena};
        osc_onnx_put_tensor_fields(&tensor, inputs->at[i].name, &inputs->at[i].shape,
                                   inputs->at[i].data);
        OSC_TRY(osc_arena_status(arena, err));
        OSC_TRY(osc_file_write(osc_arena_printf(arena, "%s/input_%zu.pb", folder, i),
                               (osc_str){tensor.at, tensor.len}, err));
    }
    return OSC_OK;
}

static osc_status write_model(osc_bisect_result *b, osc_arena *arena, const char *path,
                              const char *inputs_path, osc_error *err)
{
    const osc_model *model = b->bad->candidate->analysis.source;
    const bool *wanted = model ? slow_nodes(b, arena, model) : NULL;
    osc_cut cut;
    if (!wanted || !osc_cut_plan(arena, model, wanted, &cut)) {
        OSC_TRY(osc_arena_status(arena, err));
        return OSC_FAIL(err, OSC_BAD_INPUT, "the loss could not be traced to a node of the model");
    }
    osc_feeds seen = {0}, inputs = {0};
    osc_str bytes;
    OSC_TRY(probe(b, arena, &cut, &seen, err));
    OSC_TRY(osc_cut_write(arena, &cut, &seen, &bytes, &inputs, err));
    if (!inputs.len)
        return OSC_FAIL(err, OSC_BAD_INPUT, "the node depends on none of the model's inputs");
    OSC_TRY(write_inputs(arena, inputs_path, &inputs, err));
    return osc_file_write(path, bytes, err);
}

/* The very files that the user gets are raced. */
osc_status osc_bisect_minimize(osc_bisect_result *b, osc_error *err)
{
    osc_arena *arena = &b->workspace->arena, scratch = {0};
    const char *path = osc_path_join(arena, b->folder, OSC_REPRO_MODEL);
    osc_texts inputs = {0};
    if (!OSC_PUSH(arena, inputs, osc_path_join(arena, b->folder, OSC_REPRO_INPUTS)))
        return OSC_FAIL_MEMORY(err);
    osc_task_progress(b->workspace->task, "cutting out the node");
    osc_status status = write_model(b, &scratch, path, inputs.at[0], err);
    osc_arena_free(&scratch);
    OSC_TRY(status);
    b->minimal_path = path;
    osc_candidate *pair[2] = {0};
    for (int side = 0; side < 2; side++) {
        const osc_build *build = side ? b->bad : b->good;
        osc_run_request run = build->candidate->run;
        run.setup.model = path;
        run.inputs.files = inputs;
        run.inputs.data = NULL;
        run.inputs.dims.len = run.inputs.shapes.len = 0;
        OSC_TRY(osc_bisect_prepare(b, &run,
                                   osc_arena_printf(arena, "the minimal model on %s", build->name),
                                   pair[0], &pair[side], err));
        if (pair[side]->row.variant.failure)
            return OSC_FAIL(err, OSC_RUNTIME, "%s", pair[side]->row.variant.failure);
    }
    OSC_TRY(osc_bisect_race(b, pair, 2, 0, false, err));
    b->minimal = pair[1]->row.variant.results[OSC_WHOLE];
    return OSC_OK;
}
