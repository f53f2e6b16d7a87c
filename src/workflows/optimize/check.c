/* The safety net under the rewrites' proofs: a draft must give what the original does. */
#include "workflows/optimize/optimizer.h"

#include "model/onnx/model.h"
#include "workflows/optimize/padding.h"

/* Of an output's largest value. Reordered sums in float32 stay well below it. */
#define TOLERANCE 1e-4

/* Keeps ORT from fusing DequantizeLinear into operators that quantize their other input too. */
#define NO_QUANTIZED_FUSIONS "session.disable_quant_qdq=1"
enum { NO_OPTIMIZATION = 0, ALL_OPTIMIZATION = 99 };

/* A worker with one model, and what that gives on each sample. All zeros has not started. */
typedef struct {
    osc_rewrite_set applied; /* to the model */
    osc_setup setup;
    osc_client client;
    osc_arena arena;
    OSC_ARRAY(osc_saved_outputs) outputs;
} session;

/* The model loads while the caller goes on. */
static osc_status start_session(osc_optimizer *o, const osc_setup *setup, session *s,
                                osc_error *err)
{
    s->setup = osc_setup_for_check(o, *setup);
    OSC_TRY(osc_client_start(&s->client, o->workspace, o->client.runtime, err));
    return osc_client_start_opening(&s->client, &s->setup, err);
}

static void stop_worker(session *s)
{
    if (s->client.workspace)
        osc_process_stop(&s->client.process, 0, NULL);
}

static void close_session(session *s)
{
    stop_worker(s);
    for (size_t i = 0; i < s->outputs.len; i++)
        osc_saved_outputs_close(&s->outputs.at[i]);
    osc_arena_free(&s->arena);
    *s = (session){0};
}

/* A seeded node draws other numbers at each run, so every session makes the same runs in the same
 * order. Fails with OSC_REFUSED if the model does not load, fails or crashes. */
static osc_status run_samples(osc_optimizer *o, session *s, osc_arena *arena,
                              osc_saved_outputs *out, osc_error *err)
{
    const osc_samples *samples = &o->sampler.samples;
    osc_status status = osc_client_finish_opening(&s->client, &s->setup, err);
    status = status == OSC_BAD_INPUT ? OSC_REFUSED : status;
    for (size_t i = 0; status == OSC_OK && i < samples->len; i++) {
        osc_task_progress(o->workspace->task, "checking at %s", samples->at[i].label);
        osc_arena scratch = {0};
        osc_feeds feeds = osc_draft_feeds(o, s->applied, &samples->at[i].feeds, &scratch);
        status = scratch.failed ? OSC_FAIL_MEMORY(err)
                                : osc_client_save_outputs(&s->client, &feeds, arena, &out[i], err);
        osc_arena_free(&scratch);
        if (status == OSC_REFUSED)
            osc_error_set(err, "at %s: %s", samples->at[i].label, err->message);
    }
    stop_worker(s);
    return status == OSC_RUNTIME ? OSC_REFUSED : status;
}

static osc_status run_session(osc_optimizer *o, session *s, osc_error *err)
{
    size_t count = o->sampler.samples.len;
    if (!(s->outputs.at = OSC_NEW(&s->arena, osc_saved_outputs, count)))
        return OSC_FAIL_MEMORY(err);
    s->outputs.len = count;
    return run_samples(o, s, &s->arena, s->outputs.at, err);
}

static void note_unchecked_outputs(osc_optimizer *o)
{
    osc_arena *arena = &o->workspace->arena;
    const osc_reference *reference = &o->reference;
    const osc_feeds *tensors = &reference->outputs[0].tensors;
    osc_buf names = {.arena = arena};
    /* The tensors are in the order of the outputs. */
    for (size_t id = 0, next = 0; id < reference->output_count; id++) {
        const char *name = osc_intern_text(&reference->names, (uint32_t)id);
        if (next < tensors->len && osc_same(tensors->at[next].name, name))
            next++;
        else
            osc_buf_join(&names, ", ", name);
    }
    if (names.len)
        OSC_PUSH(arena, o->result->notes,
                 osc_arena_printf(
                     arena, "Only tensors can be compared, so these outputs are not checked: %s.",
                     osc_buf_string(&names)));
    if (reference->probes.hiding_output)
        OSC_PUSH(arena, o->result->notes,
                 osc_arena_printf(arena,
                                  "The floats behind \"%s\" lie inside a subgraph, so only the "
                                  "output itself is checked.",
                                  reference->probes.hiding_output));
}

static bool needs_copies(const osc_reference *reference)
{
    return reference->probes.has_random_nodes || reference->probes.floats.len;
}

/* Replaces the outputs that the sampler has kept with those of the original's copy. */
static osc_status run_copy_of_original(osc_optimizer *o, osc_error *err)
{
    osc_arena *arena = &o->workspace->arena;
    osc_reference *reference = &o->reference;
    for (size_t i = 0; i < o->sampler.outputs.len; i++)
        osc_saved_outputs_close(&reference->outputs[i]);
    OSC_TRY(osc_draft_copy_for_check(o, &o->original, &reference->copy, err));
    session copy = {0};
    osc_status status = start_session(o, &reference->copy.setup, &copy, err);
    if (status == OSC_OK)
        status = run_samples(o, &copy, arena, reference->outputs, err);
    close_session(&copy);
    if (status != OSC_REFUSED)
        return status;
    reference->obstacle =
        osc_arena_printf(arena, "the original fails with seeds or extra outputs: %s", err->message);
    return OSC_OK;
}

static osc_status make_reference(osc_optimizer *o, osc_error *err)
{
    osc_arena *arena = &o->workspace->arena;
    osc_reference *reference = &o->reference;
    OSC_TRY(osc_sampler_finish(&o->sampler, err));
    osc_process_stop(&o->client.process, 0, NULL);
    reference->outputs = o->sampler.outputs.at;

    osc_model *model;
    osc_status status = osc_optimizer_open_input(o, &model, err);
    if (status == OSC_OK)
        status = osc_probes_find(arena, model, &reference->probes, err);
    osc_model_close(model);
    OSC_TRY(status);
    reference->names.arena = arena;
    for (size_t i = 0; i < o->client.opened.outputs.len; i++)
        osc_intern_add(&reference->names, osc_str_of(o->client.opened.outputs.at[i].name));
    reference->output_count = reference->names.keys.len;
    for (size_t i = 0; i < reference->probes.floats.len; i++)
        osc_intern_add(&reference->names, osc_str_of(reference->probes.floats.at[i].name));

    if (needs_copies(reference))
        OSC_TRY(run_copy_of_original(o, err));
    if (!reference->obstacle && !reference->outputs[0].tensors.len)
        reference->obstacle = "none of the outputs is a tensor that could be compared";
    if (!reference->obstacle) {
        note_unchecked_outputs(o);
        for (size_t i = 0; i < o->sampler.samples.len; i++)
            OSC_PUSH(arena, o->result->checked_inputs,
                     osc_arena_printf(arena, "%s%s%s", o->name ? o->name : "", o->name ? ": " : "",
                                      o->sampler.samples.at[i].label));
    }
    reference->is_made = true;
    return osc_arena_status(arena, err);
}

/* One session's outputs against the reference's. Set the members before `agreement`. */
typedef struct {
    bool has_last_position_only; /* in some outputs */
    bool skips_padding, skips_probes;
    const osc_relative_errors *own_errors; /* for each name, to widen its tolerance; optional */
    osc_relative_errors *errors;           /* for each name, gets its worst; optional */

    osc_agreement agreement;
    double worst_error;    /* of the tensor that `agreement.difference` speaks of */
    double own_error_used; /* the largest that a tensor needed */
} comparison;

static osc_feed last_position(osc_arena *arena, osc_feed whole)
{
    osc_buf data = {.arena = arena};
    size_t rows = (size_t)whole.shape.dims[0], row_bytes = whole.data.len / OSC_MAX(rows, 1);
    size_t bytes = row_bytes / (size_t)whole.shape.dims[1];
    for (size_t row = 1; row <= rows; row++)
        osc_buf_add(&data, whole.data.at + row * row_bytes - bytes, bytes);
    int64_t *dims = osc_arena_copy(arena, whole.shape.dims, whole.shape.rank * sizeof *dims);
    if (dims && !arena->failed) {
        dims[1] = 1;
        whole.shape.dims = dims;
        whole.data = (osc_str){data.at, data.len};
    }
    return whole;
}

static const char *describe(osc_optimizer *o, size_t sample, uint32_t id, const char *difference)
{
    osc_arena *arena = &o->workspace->arena;
    const osc_reference *reference = &o->reference;
    const char *label = o->sampler.samples.at[sample].label;
    if (id < reference->output_count)
        return osc_arena_printf(arena, "at %s, \"%s\" %s", label,
                                osc_intern_text(&reference->names, id), difference);
    const osc_probe *probe = &reference->probes.floats.at[id - reference->output_count];
    return osc_arena_printf(arena, "at %s, \"%s\", from which \"%s\" is made, %s", label,
                            probe->value_name, probe->output_name, difference);
}

/* Where a few elements move by the whole range, as samples of a waveform do, this still tells noise
 * from nonsense. The tensors have one shape, and are finite in the same places. */
static double relative_rms(const osc_feed *expected, const osc_feed *got)
{
    double squared_errors = 0, squares = 0;
    for (size_t i = 0, count = (size_t)osc_shape_elements(&expected->shape); i < count; i++) {
        double x = osc_element_get(expected->shape.type, expected->data.at, i);
        double y = osc_element_get(got->shape.type, got->data.at, i);
        if (isfinite(x)) {
            squared_errors += (x - y) * (x - y);
            squares += x * x;
        }
    }
    return squares > 0 ? sqrt(squared_errors / squares) : 0;
}

/* `got` is NULL if the tensor is missing. */
static void compare_tensor(osc_optimizer *o, osc_arena *scratch, comparison *c, size_t sample,
                           uint32_t id, osc_feed expected, const osc_feed *got)
{
    bool is_probe = id >= o->reference.output_count;
    /* A rewrite may have done away with a probe. */
    if (is_probe && (!got || c->skips_probes))
        return;
    if (got && c->has_last_position_only && osc_shape_dim(&expected.shape, 1) > 1 &&
        osc_shape_dim(&got->shape, 1) == 1)
        expected = last_position(scratch, expected);
    osc_feed real_tokens;
    if (got && c->skips_padding) {
        real_tokens = osc_output_ignoring_padding(scratch, &o->sampler.samples.at[sample],
                                                  o->sampler.padding_mask, &expected, *got);
        got = &real_tokens;
    }
    osc_agreement one = {.broken = !got};
    const char *difference =
        got ? osc_tensor_compare(scratch, &expected, got, TOLERANCE, &one) : "is missing";
    bool may_be_rounding = got && !one.broken && osc_dtype_is_float(expected.shape.type) &&
                           one.max_relative_error > 0 && isfinite(one.max_relative_error);
    if (may_be_rounding && c->errors) {
        c->errors[id].largest = fmax(c->errors[id].largest, one.max_relative_error);
        c->errors[id].rms = fmax(c->errors[id].rms, relative_rms(&expected, got));
    }
    const osc_relative_errors *own = c->own_errors ? &c->own_errors[id] : NULL;
    if (difference && may_be_rounding && own &&
        one.max_relative_error <= OSC_OWN_ERROR_FACTOR * own->largest &&
        relative_rms(&expected, got) <= OSC_OWN_ERROR_FACTOR * own->rms) {
        c->own_error_used = fmax(c->own_error_used, own->largest);
        difference = NULL;
    }

    osc_agreement *all = &c->agreement;
    all->broken |= one.broken;
    if (!is_probe) {
        all->max_abs_error = fmax(all->max_abs_error, one.max_abs_error);
        all->max_relative_error = fmax(all->max_relative_error, one.max_relative_error);
    }
    double error = one.broken ? INFINITY : one.max_relative_error;
    if (difference && (!all->difference || error > c->worst_error)) {
        all->verdict = OSC_OUTPUTS_DIFFER;
        all->difference = describe(o, sample, id, difference);
        c->worst_error = error;
    }
}

static void compare(osc_optimizer *o, const session *got, comparison *c)
{
    const osc_intern *names = &o->reference.names;
    c->agreement = (osc_agreement){.verdict = OSC_OUTPUTS_MATCH};
    for (size_t sample = 0; sample < got->outputs.len; sample++) {
        const osc_feeds *expected = &o->reference.outputs[sample].tensors;
        const osc_feeds *tensors = &got->outputs.at[sample].tensors;
        osc_arena scratch = {0};
        uint32_t *position = osc_arena_links(&scratch, names->keys.len);
        for (uint32_t i = 0; position && i < tensors->len; i++) {
            uint32_t id = osc_intern_find(names, osc_str_of(tensors->at[i].name));
            if (id != OSC_NONE)
                position[id] = i;
        }
        for (size_t i = 0; position && i < expected->len; i++) {
            uint32_t id = osc_intern_find(names, osc_str_of(expected->at[i].name));
            if (id != OSC_NONE)
                compare_tensor(o, &scratch, c, sample, id, expected->at[i],
                               position[id] == OSC_NONE ? NULL : &tensors->at[position[id]]);
        }
        osc_arena_finish(&scratch, &o->workspace->arena);
    }
}

/* Runs a form of the original, with nothing quantized that it does not quantize. */
static osc_status compare_original(osc_optimizer *o, osc_setup setup, comparison *c, osc_error *err)
{
    osc_texts config = {0};
    for (size_t i = 0; i < setup.config.len; i++)
        OSC_PUSH(&o->workspace->arena, config, setup.config.at[i]);
    OSC_PUSH(&o->workspace->arena, config, NO_QUANTIZED_FUSIONS);
    setup.config = config;
    session original = {0};
    osc_status status = start_session(o, &setup, &original, err);
    if (status == OSC_OK)
        status = run_session(o, &original, err);
    if (status == OSC_OK)
        compare(o, &original, c);
    close_session(&original);
    return status;
}

/* The ways to make the original round otherwise, the cheaper first. Another optimization level
 * often keeps the very same kernels, and then shows nothing. */
enum { AT_ANOTHER_LEVEL, WITH_NUDGED_WEIGHTS, OWN_TRIALS };

static osc_status compare_at_another_level(osc_optimizer *o, comparison *c, osc_error *err)
{
    osc_setup setup = needs_copies(&o->reference) ? o->reference.copy.setup : o->original.setup;
    comparison same_level = {0};
    OSC_TRY(compare_original(o, setup, &same_level, err));
    if (same_level.agreement.difference) {
        o->reference.own_trials = OWN_TRIALS;
        return OSC_OK;
    }
    setup.opt_level = setup.opt_level == NO_OPTIMIZATION ? ALL_OPTIMIZATION : NO_OPTIMIZATION;
    return compare_original(o, setup, c, err);
}

static osc_status compare_with_nudged_weights(osc_optimizer *o, comparison *c, osc_error *err)
{
    osc_draft nudged;
    osc_status status = osc_draft_nudged_original(o, &nudged, err);
    if (status == OSC_OK && nudged.file.path)
        status = compare_original(o, nudged.setup, c, err);
    osc_draft_discard(o, &nudged);
    return status;
}

/* Tries the next way to find how far rounding alone moves each of the original's outputs. The
 * errors stay 0 if something else moves them too: fusions that quantize, or random numbers that
 * take no seed. */
static osc_status measure_own_errors(osc_optimizer *o, osc_error *err)
{
    osc_reference *reference = &o->reference;
    bool is_first = reference->own_trials++ == AT_ANOTHER_LEVEL;
    osc_tell_stage(o->workspace, "check: how far the original differs from itself %s",
                   is_first ? "at another optimization level"
                            : "with its weights rounded otherwise");
    if (is_first && !(reference->own_errors = OSC_NEW(&o->workspace->arena, osc_relative_errors,
                                                      reference->names.keys.len)))
        return OSC_FAIL_MEMORY(err);
    comparison c = {.errors = reference->own_errors};
    osc_status status =
        is_first ? compare_at_another_level(o, &c, err) : compare_with_nudged_weights(o, &c, err);
    return status == OSC_REFUSED ? OSC_OK : status;
}

static osc_status judge(osc_optimizer *o, osc_draft *draft, const session *got, osc_error *err)
{
    comparison c = {0};
    bool may_change_numbers = false;
    OSC_EACH_REWRITE (r, draft->applied) {
        c.has_last_position_only |= osc_rewrites[r]->keeps_last_position;
        c.skips_padding |= osc_rewrites[r]->skips_padding;
        may_change_numbers |= osc_rewrite_changes_numbers(osc_rewrites[r]);
    }
    c.skips_probes = may_change_numbers;
    c.own_errors = may_change_numbers ? NULL : o->reference.own_errors;
    compare(o, got, &c);
    while (c.agreement.difference && !c.agreement.broken && !may_change_numbers &&
           o->reference.own_trials < OWN_TRIALS) {
        OSC_TRY(measure_own_errors(o, err));
        c.own_errors = o->reference.own_errors;
        compare(o, got, &c);
    }
    /* What may change the numbers must still give numbers, and of the same shapes. */
    bool has_passed = may_change_numbers ? !c.agreement.broken : !c.agreement.difference;
    draft->check = (osc_check_result){.has_passed = has_passed,
                                      .failure = OSC_ATTEMPT_CHANGES_OUTPUTS,
                                      .detail = c.agreement.difference,
                                      .agreement = c.agreement,
                                      .own_relative_error =
                                          fmax(c.own_error_used, draft->check.own_relative_error)};
    return osc_arena_status(&o->workspace->arena, err);
}

static osc_status check_session(osc_optimizer *o, osc_draft *draft, session *s,
                                osc_attempt_outcome if_it_fails, osc_error *err)
{
    osc_status status = run_session(o, s, err);
    if (status == OSC_OK) {
        status = judge(o, draft, s, err);
    } else if (status == OSC_REFUSED) {
        draft->check = (osc_check_result){
            .failure = if_it_fails,
            .detail = osc_str_copy(&o->workspace->arena, osc_str_of(err->message)),
            .agreement = OSC_NO_AGREEMENT};
        status = OSC_OK;
    }
    close_session(s);
    return status;
}

/* A model that has gained our operators must be right without their library too. */
static osc_status check_sessions(osc_optimizer *o, osc_draft *draft, const osc_setup *setup,
                                 osc_error *err)
{
    bool uses_kernels = osc_set_has(draft->applied, OSC_QUANTIZE) && setup->our_ops;
    OSC_EACH_REWRITE (r, draft->applied)
        uses_kernels |= osc_rewrites[r]->uses_kernels;
    osc_setup stock_setup = *setup;
    stock_setup.our_ops = NULL;
    session usual = {.applied = draft->applied}, stock = usual;
    osc_status status = start_session(o, setup, &usual, err);
    if (status == OSC_OK && uses_kernels)
        status = start_session(o, &stock_setup, &stock, err);
    if (status == OSC_OK && uses_kernels)
        status = check_session(o, draft, &stock, OSC_ATTEMPT_DOES_NOT_RUN_WITHOUT_KERNELS, err);
    if (status == OSC_OK && (!uses_kernels || draft->check.has_passed))
        status = check_session(o, draft, &usual, OSC_ATTEMPT_DOES_NOT_RUN, err);
    close_session(&stock);
    close_session(&usual);
    return status;
}

static osc_status check(osc_optimizer *o, osc_draft *draft, osc_error *err)
{
    osc_tell_stage(o->workspace, "check: the outputs%s%s with %s", o->name ? " of " : "",
                   o->name ? o->name : "",
                   osc_rewrite_set_text(&o->workspace->arena, draft->applied));
    if (!o->reference.is_made)
        OSC_TRY(make_reference(o, err));
    draft->check = (osc_check_result){.failure = OSC_ATTEMPT_CANNOT_BE_CHECKED,
                                      .detail = o->reference.obstacle,
                                      .agreement = OSC_NO_AGREEMENT};
    if (o->reference.obstacle)
        return OSC_OK;
    if (draft->why_unsaved) {
        draft->check.failure = OSC_ATTEMPT_DOES_NOT_RUN;
        draft->check.detail = draft->why_unsaved;
        return OSC_OK;
    }
    if (!needs_copies(&o->reference))
        return check_sessions(o, draft, &draft->setup, err);
    osc_draft copy;
    osc_status status = osc_draft_copy_for_check(o, draft, &copy, err);
    draft->check.detail = copy.why_unsaved;
    if (status == OSC_OK && !copy.why_unsaved)
        status = check_sessions(o, draft, &copy.setup, err);
    osc_draft_discard(o, &copy);
    return status;
}

osc_status osc_draft_check(osc_optimizer *o, osc_draft *draft, osc_error *err)
{
    for (size_t i = 0; i < o->passed.len; i++) {
        if (o->passed.at[i].applied == draft->applied) {
            draft->check = o->passed.at[i].check;
            return OSC_OK;
        }
    }
    OSC_TRY(check(o, draft, err));
    /* What a draft with fewer bits is also depends on its plan. */
    if (draft->check.has_passed && !osc_set_has(draft->applied, OSC_QUANTIZE) &&
        !osc_set_has(draft->applied, OSC_FP32_TO_FP16))
        OSC_PUSH(&o->workspace->arena, o->passed, *draft);
    return OSC_OK;
}
