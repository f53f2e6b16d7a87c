/* All that one request allocates is in the caller's arena, so that nothing grows with their number.
 */
#include "experiment/quality/session.h"

#include "experiment/first_run.h"
#include "model/inputs/decoder.h"
#include "model/inputs/encoder.h"
#include "model/onnx/model.h"
#include "runtime/our_ops.h"

/* A genai folder is driven through its decoder's file. */
static osc_status open_files(osc_quality_session *s, osc_error *err)
{
    s->setup.genai = s->setup.genai_decoder = NULL;
    if (osc_names_model_folder(s->path)) {
        OSC_TRY(osc_model_folder_read(&s->arena, s->path, &s->folder, err));
        if (!s->folder.parts[OSC_PART_DECODER])
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: names no single file as its decoder, so its quality cannot be "
                            "measured; name one of its .onnx files",
                            s->path);
        for (osc_model_part part = 0; part < OSC_PARTS; part++)
            osc_setup_set_part(&s->setup, part, s->folder.parts[part]);
    }
    for (osc_model_part part = 0; part < OSC_PARTS; part++) {
        const char *path = osc_setup_part(&s->setup, part);
        if (path)
            OSC_TRY(osc_model_open(path, &s->models[part], err));
        OSC_TRY(osc_setup_our_ops(s->workspace, s->models[part], &s->setup, err));
    }
    return OSC_OK;
}

/* What the user says of inputs is for the encoder, if there is one. */
static osc_status prepare_requests(osc_quality_session *s, const osc_input_options *own,
                                   osc_error *err)
{
    const osc_input_options none = {.seed = own->seed};
    if (s->setup.encoder)
        OSC_TRY(osc_input_request_prepare(&s->arena, own, s->setup.encoder,
                                          s->models[OSC_PART_ENCODER], &s->encoder, err));
    OSC_TRY(osc_input_request_prepare(&s->arena, s->setup.encoder ? &none : own, s->setup.model,
                                      s->models[OSC_PART_DECODER], &s->decoder, err));
    const osc_opened *ports = &s->client.opened;
    s->decoder.inputs = &ports->inputs;
    s->decoder.outputs = &ports->outputs;
    s->encoder.inputs = &ports->encoder_inputs;
    s->encoder.outputs = &ports->encoder_outputs;
    if (s->folder.is_genai)
        s->decoder.card = s->folder.card;
    return OSC_OK;
}

osc_status osc_quality_session_open(osc_quality_session *s, osc_workspace *workspace,
                                    const osc_run_request *run, const osc_runtime *runtime,
                                    osc_error *err)
{
    *s = (osc_quality_session){.workspace = workspace, .setup = run->setup};
    s->setup.model = s->path = osc_str_copy(&s->arena, osc_str_of(run->setup.model));
    OSC_TRY(open_files(s, err));
    OSC_TRY(osc_workspace_path(workspace, ".outputs", &s->outputs_path, err));
    osc_texts notes = {0}; /* The command's own first worker has given them. */
    OSC_TRY(runtime ? osc_client_start(&s->client, workspace, *runtime, err)
                    : osc_client_start_chosen(&s->client, workspace, run->ort, run->setup.ep,
                                              &notes, err));
    OSC_TRY(osc_client_open(&s->client, &s->setup, err));
    return prepare_requests(s, &run->inputs, err);
}

void osc_quality_session_close(osc_quality_session *s)
{
    if (s->client.workspace)
        osc_process_stop(&s->client.process, 0, NULL);
    for (osc_model_part part = 0; part < OSC_PARTS; part++)
        osc_model_close(s->models[part]);
    osc_arena_free(&s->arena);
}

static osc_status ask(osc_quality_session *s, osc_request *request, osc_arena *arena,
                      osc_reply *reply, osc_error *err)
{
    OSC_TRY(osc_arena_status(arena, err));
    OSC_TRY(osc_task_check(s->workspace->task, err));
    if (s->is_lost) {
        osc_process_stop(&s->client.process, 0, NULL);
        OSC_TRY(osc_client_start(&s->client, s->workspace, s->client.runtime, err));
        OSC_TRY(osc_client_open(&s->client, &s->setup, err));
    }
    osc_status status = osc_client_ask(&s->client, request, "running", arena, reply, err);
    s->is_lost = status == OSC_RUNTIME || status == OSC_CANCELLED;
    return status;
}

static osc_input_request leaving_out(osc_input_request request, const osc_feeds *extra,
                                     osc_arena *arena)
{
    osc_ports *ports = OSC_NEW(arena, osc_ports, 1);
    for (size_t i = 0; ports && i < request.inputs->len; i++)
        if (!osc_feed_named(extra, request.inputs->at[i].name))
            OSC_PUSH(arena, *ports, request.inputs->at[i]);
    request.inputs = ports ? ports : request.inputs;
    return request;
}

osc_input_request osc_quality_session_inputs(const osc_quality_session *s, const osc_feeds *extra,
                                             osc_arena *arena)
{
    return leaving_out(s->setup.encoder ? s->encoder : s->decoder, extra, arena);
}

/* Inputs pair by name, or if none does by position. */
bool osc_quality_session_borrow(const osc_quality_session *s, const osc_feeds *theirs,
                                const osc_feeds *extra, osc_arena *arena, osc_feeds *out)
{
    const osc_ports *ports = osc_quality_session_inputs(s, extra, arena).inputs;
    bool by_position = ports->len == theirs->len;
    for (size_t i = 0; i < ports->len; i++)
        by_position &= !osc_feed_named(theirs, ports->at[i].name);
    *out = (osc_feeds){0};
    for (size_t i = 0; i < ports->len; i++) {
        const osc_port *port = &ports->at[i];
        const osc_feed *found = by_position ? &theirs->at[i] : osc_feed_named(theirs, port->name);
        if (!found && port->kind == OSC_PORT_TENSOR)
            return false;
        if (found && OSC_PUSH(arena, *out, osc_feed_converted(arena, *found, port->shape.type)))
            out->at[out->len - 1].name = port->name;
    }
    return true;
}

/* The graph tells, since a session does not list an input that has a default. */
static bool declares(const osc_quality_session *s, osc_model_part part, const char *name)
{
    return s->models[part] && osc_model_port(s->models[part], name) != OSC_NONE;
}

static osc_feeds with_extra(const osc_quality_session *s, osc_model_part part,
                            const osc_quality_work *work, osc_arena *arena)
{
    osc_feeds all = {0};
    for (size_t i = 0; i < work->feeds.len; i++)
        OSC_PUSH(arena, all, work->feeds.at[i]);
    for (size_t i = 0; i < work->extra.len; i++)
        if (declares(s, part, work->extra.at[i].name))
            OSC_PUSH(arena, all, work->extra.at[i]);
    return all;
}

static osc_status lay_out(const osc_quality_session *s, const osc_quality_work *work,
                          osc_arena *arena, osc_request *out, osc_error *err)
{
    int64_t batch = OSC_MAX(work->batch, 1);
    osc_generation *plan = &out->generation;
    /* A decoder for the first step gives caches that are only as long as the prompt. */
    *plan = (osc_generation){.batch = batch,
                             .prompt_tokens = (int64_t)work->prompt.len / batch,
                             .new_tokens = work->reading.most_steps,
                             .beams = 1,
                             .prompt = work->prompt,
                             .encoder_feeds = work->feeds,
                             .suppressed = work->suppressed,
                             .separate_caches = s->setup.first_step != NULL,
                             .saves_every_output = work->saves_every_output};
    osc_input_request request = leaving_out(s->decoder, &work->extra, arena);
    osc_input_plan inputs;
    OSC_TRY(osc_decoder_lay_out(arena, &request, &request.card, plan, &inputs, err));
    out->feeds = inputs.feeds;
    if (s->setup.encoder) {
        osc_encoder_connect(s->encoder.outputs->at, plan, &out->feeds);
        plan->encoder_feeds = with_extra(s, OSC_PART_ENCODER, work, arena);
    }
    for (size_t i = 0; i < work->extra.len; i++) {
        osc_drive drive = {.kind = OSC_DRIVE_FIXED, .output = OSC_NONE};
        for (osc_model_part part = 0; part < OSC_PARTS; part++)
            drive.is_unknown_to[part] = !declares(s, part, work->extra.at[i].name);
        OSC_PUSH(arena, plan->drives, drive);
        OSC_PUSH(arena, out->feeds, work->extra.at[i]);
    }
    return osc_arena_status(arena, err);
}

osc_status osc_quality_session_check_decoder(osc_quality_session *s, osc_error *err)
{
    int64_t ids[] = {0, 0};
    osc_quality_work work = {.prompt = {ids, 2, 2}, .reading.most_steps = 1};
    osc_input_request before = s->decoder;
    s->decoder.given = s->decoder.shapes = (osc_feeds){0};
    osc_card_complete(&s->decoder, &s->decoder.card);
    osc_request request = {0};
    osc_status status = lay_out(s, &work, &s->arena, &request, err);
    if (status != OSC_OK)
        s->decoder = before;
    for (size_t i = 0; status == OSC_OK && i < request.feeds.len; i++) {
        osc_drive_kind kind = request.generation.drives.at[i].kind;
        const osc_feed *given = osc_feed_named(&before.given, request.feeds.at[i].name);
        if (given && (kind == OSC_DRIVE_FIXED || kind == OSC_DRIVE_CROSS_CACHE))
            OSC_PUSH(&s->arena, s->decoder.given, *given);
    }
    return status;
}

osc_status osc_quality_session_start(osc_quality_session *s, const osc_quality_work *work,
                                     osc_arena *arena, osc_error *err)
{
    osc_request request = {.ask = OSC_ASK_PROMPT};
    osc_reply reply;
    OSC_TRY(lay_out(s, work, arena, &request, err));
    return ask(s, &request, arena, &reply, err);
}

osc_status osc_quality_session_read(osc_quality_session *s, const osc_reading *reading,
                                    const char *path, osc_arena *arena, osc_reply *reply,
                                    osc_error *err)
{
    osc_request request = {.ask = OSC_ASK_READ, .reading = *reading, .outputs_path = path};
    return ask(s, &request, arena, reply, err);
}

osc_status osc_quality_session_run(osc_quality_session *s, const osc_quality_work *work,
                                   const char *path, osc_arena *arena, osc_reply *reply,
                                   osc_error *err)
{
    if (work->prompt.len) {
        OSC_TRY(osc_quality_session_start(s, work, arena, err));
        return osc_quality_session_read(s, &work->reading, path, arena, reply, err);
    }
    osc_request feed = {.ask = OSC_ASK_FEED, .feeds = with_extra(s, OSC_PART_DECODER, work, arena)};
    OSC_TRY(ask(s, &feed, arena, reply, err));
    return ask(s, &(osc_request){.ask = OSC_ASK_OUTPUTS, .outputs_path = path}, arena, reply, err);
}

osc_status osc_quality_session_take(osc_quality_session *s, const osc_reply *reply,
                                    osc_arena *arena, osc_saved_outputs *out, osc_error *err)
{
    const char *path = s->outputs_path;
    OSC_TRY(osc_workspace_path(s->workspace, ".outputs", &s->outputs_path, err));
    OSC_TRY(osc_saved_outputs_open(path, reply, arena, out, err));
    out->spent_path = path;
    return OSC_OK;
}
