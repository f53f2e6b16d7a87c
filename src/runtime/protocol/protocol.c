/* The encoding of requests and replies. Unused members travel as zeros. */
#include "runtime/protocol/protocol.h"

static void code_shape(osc_codec *codec, osc_shape *shape)
{
    osc_ints dims = {shape->dims, shape->rank, shape->rank};
    OSC_CODE(codec, shape->type);
    osc_codec_ints(codec, &dims);
    shape->dims = dims.at;
    shape->rank = (uint32_t)dims.len;
}

static void code_ports(osc_codec *codec, osc_ports *ports)
{
    OSC_CODE_LENGTH(codec, *ports);
    for (size_t i = 0; i < ports->len; i++) {
        osc_codec_text(codec, &ports->at[i].name);
        OSC_CODE(codec, ports->at[i].kind);
        code_shape(codec, &ports->at[i].shape);
        osc_codec_texts(codec, &ports->at[i].dim_names);
    }
}

static void code_feeds(osc_codec *codec, osc_feeds *feeds)
{
    OSC_CODE_LENGTH(codec, *feeds);
    for (size_t i = 0; i < feeds->len; i++) {
        osc_feed *feed = &feeds->at[i];
        osc_codec_text(codec, &feed->name);
        code_shape(codec, &feed->shape);
        OSC_CODE(codec, feed->fill);
        OSC_CODE(codec, feed->low);
        OSC_CODE(codec, feed->high);
        OSC_CODE(codec, feed->seed);
        osc_codec_bytes(codec, &feed->data);
    }
}

static void code_setup(osc_codec *codec, osc_setup *setup)
{
    osc_codec_text(codec, &setup->model);
    osc_codec_text(codec, &setup->encoder);
    osc_codec_text(codec, &setup->first_step);
    osc_codec_text(codec, &setup->genai_decoder);
    osc_codec_text(codec, &setup->genai);
    osc_codec_text(codec, &setup->ep);
    osc_codec_text(codec, &setup->ep_library);
    osc_codec_texts(codec, &setup->ep_options);
    osc_codec_texts(codec, &setup->config);
    osc_codec_texts(codec, &setup->environment);
    osc_codec_texts(codec, &setup->fixed_dims);
    osc_codec_texts(codec, &setup->custom_ops);
    osc_codec_text(codec, &setup->our_ops);
    OSC_CODE(codec, setup->threads);
    OSC_CODE(codec, setup->opt_level);
    OSC_CODE(codec, setup->parallel);
    OSC_CODE(codec, setup->no_arena);
    OSC_CODE(codec, setup->no_memory_pattern);
    osc_codec_text(codec, &setup->profile_prefix);
    OSC_CODE(codec, setup->profiled_part);
    osc_codec_text(codec, &setup->optimized_path);
    OSC_CODE(codec, setup->watches_startup);
}

static void code_generation(osc_codec *codec, osc_generation *generation)
{
    OSC_CODE(codec, generation->batch);
    OSC_CODE(codec, generation->prompt_tokens);
    OSC_CODE(codec, generation->new_tokens);
    OSC_CODE(codec, generation->beams);
    osc_codec_ints(codec, &generation->prompt);
    OSC_CODE_PLAIN(codec, generation->drives);
    OSC_CODE(codec, generation->logits);
    OSC_CODE(codec, generation->saves_every_output);
    code_feeds(codec, &generation->encoder_feeds);
    osc_codec_ints(codec, &generation->suppressed.always);
    osc_codec_ints(codec, &generation->suppressed.at_first);
    osc_codec_text(codec, &generation->text);
    osc_codec_texts(codec, &generation->images);
    osc_codec_texts(codec, &generation->audios);
}

void osc_code_request(osc_codec *codec, osc_request *request)
{
    OSC_CODE(codec, request->ask);
    osc_codec_text(codec, &request->library);
    code_setup(codec, &request->setup);
    code_feeds(codec, &request->feeds);
    OSC_CODE(codec, request->batch);
    code_generation(codec, &request->generation);
    OSC_CODE(codec, request->reading.most_steps);
    osc_codec_ints(codec, &request->reading.forced);
    osc_codec_ints(codec, &request->reading.end_tokens);
    osc_codec_text(codec, &request->outputs_path);
}

void osc_code_reply(osc_codec *codec, osc_reply *reply)
{
    OSC_CODE(codec, reply->status);
    osc_codec_text(codec, &reply->message);
    OSC_CODE(codec, reply->provider_failed);
    OSC_CODE(codec, reply->failed_part);
    osc_codec_text(codec, &reply->version);
    osc_codec_texts(codec, &reply->providers);
    OSC_CODE(codec, reply->opened.load_ns);
    OSC_CODE(codec, reply->opened.startup);
    OSC_CODE(codec, reply->opened.binding);
    OSC_CODE(codec, reply->opened.replays_graph);
    OSC_CODE(codec, reply->opened.shares_caches);
    OSC_CODE(codec, reply->opened.sm);
    osc_codec_text(codec, &reply->opened.provider);
    code_ports(codec, &reply->opened.inputs);
    code_ports(codec, &reply->opened.outputs);
    code_ports(codec, &reply->opened.encoder_inputs);
    code_ports(codec, &reply->opened.encoder_outputs);
    osc_codec_ints(codec, &reply->timings.run_ns);
    osc_codec_ints(codec, &reply->timings.request_ns);
    OSC_CODE(codec, reply->timings.wall_ns);
    OSC_CODE(codec, reply->timings.cpu_ns);
    OSC_CODE(codec, reply->timings.peak_bytes);
    OSC_CODE(codec, reply->memory);
    OSC_CODE(codec, reply->device_memory);
    osc_codec_text(codec, &reply->path);
    OSC_CODE_PLAIN(codec, reply->steps);
    osc_codec_ints(codec, &reply->tokens);
    OSC_CODE(codec, reply->prompt_tokens);
    osc_codec_ints(codec, &reply->output_bytes);
    code_feeds(codec, &reply->outputs);
    /* A reply outlives its message. */
    for (size_t i = 0; !codec->out && i < reply->outputs.len; i++) {
        osc_str *data = &reply->outputs.at[i].data;
        data->at = osc_arena_copy(codec->arena, data->at, data->len);
    }
}
