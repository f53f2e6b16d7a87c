/* A peak of memory of which one setting would save a large part. */
#include "diagnose/rules/context.h"

#define LEAST_SAVED_BYTES 50e6
#define LEAST_SAVED_SHARE 0.25

/* The arena of a healthy model also holds about twice what is alive. Whisper's encoder, with its
 * 1,500 positions, takes the most of the models that we test: 5 to 7 times its loaded session. */
#define LEAST_RUN_TO_SESSION 16.0

enum { MOST_NAMED_NODES = 5 };

bool osc_arena_is_suspect(const osc_live *live)
{
    if (!live->footprint || live->without_arena || live->on_device)
        return false;
    const osc_startup *startup = &live->footprint->startup;
    double session_bytes = startup->loaded.heap_bytes + startup->loaded.mappable_bytes -
                           startup->empty.heap_bytes - startup->empty.mappable_bytes;
    double run_bytes = osc_footprint_run_bytes(live->footprint);
    return run_bytes >= 2 * LEAST_SAVED_BYTES && run_bytes >= LEAST_RUN_TO_SESSION * session_bytes;
}

static bool is_worth_saving(const osc_diagnosis *c, double bytes)
{
    return bytes >= LEAST_SAVED_BYTES &&
           bytes >= LEAST_SAVED_SHARE * (double)c->live->latency->peak_bytes;
}

static void name_largest_tensors(osc_diagnosis *c, osc_finding_draft *draft)
{
    const osc_fullest_moment *fullest = &c->facts->memory.fullest;
    for (size_t i = 0; i < OSC_MIN(fullest->tensors.len, MOST_NAMED_NODES); i++) {
        const osc_step *maker = fullest->tensors.at[i].maker;
        if (maker) {
            osc_name_once(c, &draft->nodes, maker->name);
            osc_name_once(c, &draft->ops, maker->op);
        }
    }
}

static bool blame_arena(osc_diagnosis *c, osc_finding_draft *draft)
{
    const osc_live *live = c->live;
    const osc_memory_parts *memory = &c->facts->memory;
    double peak_bytes = (double)live->latency->peak_bytes;
    if (!is_worth_saving(c, peak_bytes - live->no_arena_peak_bytes) || !memory->fullest.step)
        return false;
    draft->message = osc_say(
        c,
        "Memory peaks at %s and stays there. At most %s of tensors are alive, in the %s node %s, "
        "but the arena holds %s more, and never gives it back.",
        osc_show_bytes(peak_bytes).text,
        osc_show_bytes(memory->running.bytes[OSC_MEMORY_TENSORS]).text, memory->fullest.step->op,
        memory->fullest.step->name, osc_show_bytes(memory->running.bytes[OSC_MEMORY_SLACK]).text);
    draft->remedy = osc_setting_remedy("arena");
    draft->fix = osc_say(c,
                         "Turn the arena off. In a short trial the peak was then %s, and a run "
                         "took %s in place of %s. `ortscope tune --goal memory` weighs this "
                         "against other settings.\noptions.enable_cpu_mem_arena = False",
                         osc_show_bytes(live->no_arena_peak_bytes).text,
                         osc_show_time(live->no_arena_run_ns).text,
                         osc_show_time(live->latency->run_ns.median).text);
    name_largest_tensors(c, draft);
    return true;
}

static bool blame_copies(osc_diagnosis *c, osc_finding_draft *draft)
{
    const osc_held_weights *weights = &c->facts->memory.weights;
    double peak_bytes = (double)c->live->latency->peak_bytes;
    /* Copies that the peak has no room for were not made. */
    if (!(weights->packed_bytes > OSC_USUAL_COPIES * weights->original_bytes) ||
        weights->packed_bytes > peak_bytes ||
        !is_worth_saving(c, weights->packed_bytes - weights->original_bytes))
        return false;
    draft->message = osc_say(c, "Memory peaks at %s. %s", osc_show_bytes(peak_bytes).text,
                             osc_say_repeated_copies(c));
    osc_advise_no_prepacking(c, "memory", draft);
    return true;
}

static void check(osc_diagnosis *c)
{
    osc_finding_draft draft = {.least = OSC_MEDIUM};
    if (c->live && c->live->footprint && (blame_arena(c, &draft) || blame_copies(c, &draft)))
        osc_raise(c, &draft);
}

const osc_rule osc_rule_high_memory = {
    .id = "high-memory",
    .summary = "Unused space in the arena, or repeated copies of weights, take a large part of the "
               "memory.",
    .evidence = "In `profile`, one setting would save at least 50 MB and a quarter of the peak. "
                "For the arena, running takes 16 times the memory of the loaded session, and a "
                "trial without the arena shows the saving. For prepacking, a release before ONNX "
                "Runtime 1.21 keeps more than three copies of each weight.",
    .stake = "None, since the finding is about memory. Its severity is medium.",
    .advice = "Turn off the arena or prepacking, as the finding says. `tune --goal memory` "
              "measures what that costs in time.",
    .check = check,
};
