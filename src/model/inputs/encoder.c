/* Builds on the choice of inputs for one run, as the decoder's layout does. */
#include "model/inputs/encoder.h"

#include "model/inputs/folder_fit.h"
#include "model/inputs/input_slots.h"

bool osc_encoder_reads_text(const osc_ports *inputs)
{
    return osc_token_port(inputs) != NULL;
}

osc_status osc_encoder_lay_out(osc_arena *arena, const osc_input_request *request, int64_t batch,
                               const osc_ints *prompt, osc_input_plan *out, osc_error *err)
{
    osc_chooser chooser;
    osc_prompt_sizes sizes = {
        .batch = batch, .tokens = (int64_t)prompt->len / batch, .heads = -1, .head_size = -1};
    OSC_TRY(osc_inputs_choose_for_prompt(arena, request, &sizes, &chooser, out, err));
    for (size_t i = 0; i < out->feeds.len; i++) {
        osc_feed *feed = &out->feeds.at[i];
        if (feed->shape.rank > 1 && feed->shape.dims[0] != batch)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s: its input \"%s\" has a batch of %lld; pass --batch %lld",
                            request->model_path, feed->name, (long long)feed->shape.dims[0],
                            (long long)feed->shape.dims[0]);
        if (!osc_holds_token_ids(feed->name, &feed->shape))
            continue;
        if (feed->source || feed->shape.dims[1] != sizes.tokens)
            return OSC_FAIL(err, OSC_USAGE,
                            "%s: the prompt is its input \"%s\", which has %lld tokens here; give "
                            "it with --prompt, --prompt-ids or --prompt-tokens, and not --inputs",
                            request->model_path, feed->name, (long long)feed->shape.dims[1]);
        osc_feed_set_ids(arena, feed, prompt);
    }
    return osc_arena_status(arena, err);
}

static const osc_feed *padding_mask(const osc_feeds *feeds)
{
    for (size_t i = 0; i < feeds->len; i++)
        if (feeds->at[i].shape.rank == 2 && osc_mentions(feeds->at[i].name, "mask"))
            return &feeds->at[i];
    return NULL;
}

/* A text's mask is the encoder's own. One over audio covers the frames that the encoder gives. */
static void connect_mask(const osc_port *encoder_output, const osc_feed *own, osc_feed *mask)
{
    int64_t frames = osc_shape_dim(&encoder_output->shape, 1);
    if (own && own->shape.type == mask->shape.type && (frames < 0 || frames == own->shape.dims[1]))
        *mask = (osc_feed){.name = mask->name,
                           .shape = own->shape,
                           .fill = own->fill,
                           .low = own->low,
                           .data = own->data};
    else if (frames > 0)
        mask->shape.dims[1] = frames;
}

void osc_encoder_connect(const osc_port *encoder_output, osc_generation *plan, osc_feeds *feeds)
{
    for (size_t i = 0; i < feeds->len; i++) {
        osc_feed *feed = &feeds->at[i];
        osc_drive *drive = &plan->drives.at[i];
        drive->is_from_encoder = osc_same(feed->name, OSC_ENCODER_STATES);
        /* A merged decoder ignores it in the first step, where Optimum leaves it empty too. */
        if (drive->kind == OSC_DRIVE_CROSS_CACHE && drive->has_free_length)
            feed->shape.dims[2] = 0;
        if (feed->shape.rank == 2 && osc_same(feed->name, "encoder_attention_mask"))
            connect_mask(encoder_output, padding_mask(&plan->encoder_feeds), feed);
    }
}
