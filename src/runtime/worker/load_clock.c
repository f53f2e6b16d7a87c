/* ONNX Runtime's profiler has one event for all that follows reading, but its log tells more. */
#include "runtime/worker/load_clock.h"

#include "base/text.h"
#include "os/clock.h"

/* Every release from 1.13 to 1.32 words these alike. Each subgraph places its weights after the
 * main graph has been prepacked, and then prepacks them. */
static const struct {
    const char *message;
    osc_load_stage from, to;
} changes[] = {
    {"Initializing session.", OSC_LOAD_READING, OSC_LOAD_OPTIMIZING},
    {"Saving initialized tensors", OSC_LOAD_OPTIMIZING, OSC_LOAD_PLACING},
    {"Done saving initialized tensors", OSC_LOAD_PLACING, OSC_LOAD_PREPACKING},
    {"Saving initialized tensors", OSC_LOAD_PREPACKING, OSC_LOAD_PLACING},
    {"Session successfully initialized", OSC_LOAD_PREPACKING, OSC_LOAD_STAGES},
};

void osc_load_clock_start(osc_load_clock *clock)
{
    *clock = (osc_load_clock){.started = true, .stage = OSC_LOAD_READING, .since_ns = osc_now_ns()};
}

void osc_load_clock_hear(osc_load_clock *clock, const char *message, osc_startup *startup)
{
    for (size_t i = 0; i < OSC_COUNT_OF(changes); i++) {
        if (!osc_starts(message, changes[i].message) || clock->stage != changes[i].from)
            continue;
        int64_t now_ns = osc_now_ns();
        startup->stage_ns[clock->stage] += now_ns - clock->since_ns;
        startup->has_stages = changes[i].to == OSC_LOAD_STAGES;
        clock->stage = changes[i].to;
        clock->since_ns = now_ns;
        return;
    }
}
