/* Shows a rewrite the tensors inside a model, by running a copy that has them as outputs. A runtime
 * knows every operator's types and shapes, which no inference of ours could. */
#include "workflows/optimize/optimizing.h"

#include "base/sort.h"

#include <unistd.h>

typedef struct {
    const osc_model *model;
    const osc_ids *values;
} watched;

static bool is_made_later(const void *context, uint32_t a, uint32_t b)
{
    const watched *w = context;
    const osc_value *all = w->model->values.at;
    uint32_t first = all[w->values->at[a]].producer, second = all[w->values->at[b]].producer;
    return first != OSC_NONE && (second == OSC_NONE || first > second);
}

/* For each value, the names of the outputs with its elements and with its sizes. ORT works towards
 * the last unread node first, so the earliest value comes last: all would else be held at once. */
static osc_texts expose(osc_scene *probe, const osc_ids *values, bool whole)
{
    osc_texts names = {0};
    osc_ids order = {0};
    for (uint32_t i = 0; i < values->len; i++) {
        OSC_PUSH(probe->arena, order, i);
        OSC_PUSH(probe->arena, names, "");
        OSC_PUSH(probe->arena, names, "");
    }
    osc_sort_ids(probe->arena, &order, is_made_later, &(watched){probe->model, values});
    osc_match m;
    osc_match_begin(&m, probe, NULL);
    const char *flat = OSC_INTS(&m, -1), *first = OSC_INTS(&m, 0),
               *last = OSC_INTS(&m, OSC_GLIMPSE);
    for (size_t k = 0; names.at && !probe->arena->failed && k < order.len; k++) {
        size_t i = order.at[k];
        const char *name = osc_name_of(probe, values->at[i]);
        names.at[2 * i] = whole ? OSC_EMIT(&m, "Identity", NULL, name)
                                : OSC_EMIT(&m, "Slice", NULL,
                                           OSC_EMIT(&m, "Reshape", NULL, name, flat), first, last);
        names.at[2 * i + 1] = OSC_EMIT(&m, "Shape", NULL, name);
    }
    for (size_t i = 0; m.patch && names.at && i < names.len; i++)
        osc_onnx_put_value_info(&m.patch->outputs, OSC_ONNX_GRAPH_OUTPUT, names.at[i], NULL, false);
    return names;
}

/* Ours are the last outputs, in order. */
static bool collect(osc_arena *arena, const osc_texts *names, const osc_feeds *outputs,
                    osc_feeds *out)
{
    *out = (osc_feeds){0};
    if (outputs->len < names->len)
        return false;
    const osc_feed *ours = outputs->at + outputs->len - names->len;
    for (size_t i = 0; i + 1 < names->len; i += 2) {
        osc_feed feed = ours[i];
        if (!osc_same(feed.name, names->at[i]))
            return false;
        feed.name = names->at[i];
        feed.data.at = osc_arena_copy(arena, feed.data.at, feed.data.len);
        feed.shape.rank = (uint32_t)(ours[i + 1].data.len / sizeof(int64_t));
        feed.shape.dims = osc_arena_copy(arena, ours[i + 1].data.at, ours[i + 1].data.len);
        OSC_PUSH(arena, *out, feed);
    }
    return !arena->failed;
}

static osc_status watch(osc_scene *s, const osc_ids *values, const osc_samples *samples, bool whole,
                        osc_arena *scratch, osc_feeds *out, osc_error *err)
{
    osc_optimizing *o = s->watcher;
    osc_scene probe = {s->arena, s->model, &(osc_rewrite){.name = "probe"},
                       .edit = {s->arena, s->model}};
    osc_texts names = expose(&probe, values, whole);
    osc_setup setup = {.opt_level = 0,
                       .threads = o->options->run.setup.threads,
                       .custom_ops = o->options->run.setup.custom_ops};
    OSC_PUSH(scratch, setup.config, "session.disable_prepacking=1");
    if (!osc_edit_settle(&probe.edit))
        return OSC_FAIL_MEMORY(err);
    OSC_TRY(osc_stage_draft(o, &setup.model, err));
    OSC_TRY(osc_edit_save(&probe.edit, setup.model, err));
    osc_status status = osc_optimizing_run(o, &setup, samples, scratch, out, err);
    unlink(setup.model);
    for (size_t i = 0; status == OSC_OK && i < samples->len; i++) {
        osc_feeds all = out[i];
        if (!collect(s->arena, &names, &all, &out[i]))
            status = OSC_FAIL(err, OSC_REFUSED, "some of them are no tensors");
    }
    return status;
}

bool osc_optimizing_watch(osc_scene *s, const osc_ids *values, const osc_samples *samples,
                          bool whole, osc_feeds *out)
{
    osc_optimizing *o = s->watcher;
    osc_arena scratch = {0};
    osc_task_progress(o->workspace->task, "%s: looking at the model's tensors", s->rewrite->name);
    osc_status status =
        o->trouble ? o->trouble : watch(s, values, samples, whole, &scratch, out, o->err);
    osc_arena_free(&scratch);
    if (status == OSC_REFUSED)
        osc_decline(s, "the tensors inside the model could not be looked at: %s", o->err->message);
    else
        o->trouble = status;
    return status == OSC_OK;
}
