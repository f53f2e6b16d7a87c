/* Runs the original on a sample, and holds what it gives. */
#include "workflows/optimize/samples.h"

osc_status osc_sampler_offer(osc_sampler *s, osc_sample sample, bool *taken, osc_error *err)
{
    osc_arena *arena = &s->client->workspace->arena;
    *taken = false;
    if (!OSC_RESERVE(arena, s->outputs, 1) || !OSC_RESERVE(arena, s->samples, 1))
        return OSC_FAIL_MEMORY(err);
    osc_status status = osc_client_save_outputs(s->client, &sample.feeds, arena,
                                                &s->outputs.at[s->outputs.len], err);
    if (status != OSC_OK)
        return status == OSC_REFUSED ? OSC_OK : status;
    s->outputs.len++;
    s->samples.at[s->samples.len++] = sample;
    *taken = true;
    return OSC_OK;
}

void osc_sampler_close(osc_sampler *s)
{
    while (s->outputs.len)
        osc_saved_outputs_close(&s->outputs.at[--s->outputs.len]);
    while (s->prefills.len)
        osc_saved_outputs_close(&s->prefills.at[--s->prefills.len]);
}
