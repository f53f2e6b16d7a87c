/* Runs the original as a whole, and then each part on inputs like those that it gets there. */
#include "workflows/optimize/pipeline.h"

#include "base/units.h"

/* Only a session can tell which inputs the model accepts, and whether it is a decoder. */
static osc_status run_part(osc_optimizer *o, const osc_runtime *runtime, osc_error *err)
{
    osc_sampler *sampler = &o->sampler;
    OSC_TRY(runtime ? osc_client_start(&o->client, o->workspace, *runtime, err)
                    : osc_client_start_chosen(&o->client, o->workspace, o->request->run.ort,
                                              o->request->run.setup.ep, &o->result->notes, err));
    osc_tell_stage(o->workspace, "read: %s, with %s, in ONNX Runtime %s", o->files.input_path,
                   osc_show_many(o->input->nodes.len, "node").text, o->client.version);
    osc_setup setup = osc_setup_for_check(o, o->original.setup);
    OSC_TRY(osc_client_open(&o->client, &setup, err));
    sampler->request.inputs = &o->client.opened.inputs;
    sampler->request.outputs = &o->client.opened.outputs;
    for (size_t i = 0; i < sampler->request.given.len; i++)
        OSC_PUSH(&o->workspace->arena, o->use.fed_inputs, sampler->request.given.at[i].name);
    OSC_TRY(osc_sampler_start(sampler, err));
    const osc_ports *outputs = &o->client.opened.outputs;
    if (sampler->generation)
        o->use.logits = outputs->at[sampler->generation->logits].name;
    return OSC_OK;
}

static void follow_generation(osc_optimizer *o, const osc_candidate *whole)
{
    const osc_generation_state *g = whole->generation_state;
    osc_input_request *request = &o->sampler.request;
    if (o->part == OSC_PART_DECODER && g->plan.prompt.len)
        o->sampler.wanted = &g->plan;
    if (g->encoder_reads_prompt)
        request->encoder_frames = whole->generated.prompt_tokens;
    for (size_t i = 0; o->part == OSC_PART_ENCODER && i < g->plan.encoder_feeds.len; i++) {
        const osc_feed *feed = &g->plan.encoder_feeds.at[i];
        if (osc_feed_is_prompt(feed))
            OSC_PUSH(&o->workspace->arena, request->given, *feed);
    }
}

static osc_status run_whole(osc_pipeline *p, const osc_generation_request *generation,
                            osc_error *err)
{
    osc_optimize_result *result = p->result;
    osc_candidate *whole;
    osc_tell_stage(p->workspace, "read: a generation with %s", result->input_path);
    OSC_TRY(
        osc_candidates_add(p->workspace, &p->generator, &p->request->run, "original", &whole, err));
    whole->generation = generation;
    whole->separate_caches = true;
    OSC_TRY(osc_candidate_prepare(p->workspace, whole, NULL, &result->notes, err));
    p->timed = whole->row.variant;
    result->mix = p->timed.mix;
    result->timed_inputs = osc_str_copy(&p->workspace->arena, osc_str_of(whole->row.inputs));
    result->prompt_tokens = p->timed.generation ? whole->generated.prompt_tokens : 0;
    const osc_texts *notes = &whole->generation_state->notes;
    for (size_t i = 0; i < notes->len; i++)
        OSC_PUSH(&p->workspace->arena, result->notes, notes->at[i]);
    for (size_t i = 0; i < p->part_count; i++) {
        follow_generation(&p->parts[i], whole);
        OSC_TRY(run_part(&p->parts[i], &p->timed.runtime, err));
    }
    return OSC_OK;
}

osc_status osc_pipeline_start(osc_pipeline *p, const osc_generation_request *generation,
                              osc_error *err)
{
    if (generation)
        return run_whole(p, generation, err);
    osc_optimizer *o = &p->parts[0];
    OSC_TRY(run_part(o, NULL, err));
    p->timed = osc_draft_variant(o, &o->original, "original");
    const osc_request_mix *mix = p->timed.mix = o->sampler.timed.mix;
    p->result->mix = mix;
    p->result->timed_inputs =
        mix && mix->requests.len
            ? osc_arena_printf(&p->workspace->arena, "the requests of %s", mix->path)
            : o->sampler.samples.at[0].label;
    p->result->prompt_tokens = p->timed.generation ? p->timed.generation->prompt_tokens : 0;
    return OSC_OK;
}
