/* The settings that tuning tries. At most one value of each is kept. */
#ifndef OSC_WORKFLOWS_TUNE_TUNE_SPACE_H
#define OSC_WORKFLOWS_TUNE_TUNE_SPACE_H

#include "experiment/race_result.h"
#include "runtime/protocol/protocol.h"

/* What must hold for a setting to be worth a try, as bits. */
enum {
    OSC_HAS_CPU_WORK = 1 << 0,
    OSC_HAS_POOL = 1 << 1, /* of several threads */
    OSC_HAS_CONVS = 1 << 2,
    OSC_HAS_CONVS_1D = 1 << 3,
    OSC_SUITS_NHWC = 1 << 4,
    OSC_HAS_ATTENTION_16 = 1 << 5, /* fused, in 16-bit floats */
    OSC_HAS_ATTENTION_32 = 1 << 6,
    OSC_SUITS_XQA = 1 << 7,
    OSC_HAS_FLOAT32_LAYERS = 1 << 8,
    OSC_CAN_BE_CAPTURED = 1 << 9,
    OSC_MAY_LOSE_QUALITY = 1 << 10,
};

typedef struct {
    osc_setup setup;
    const char *version;
    unsigned traits;
} osc_tune_target;

/* Each is one candidate's settings, as KEY=VALUE. There are several where none works alone. */
typedef OSC_ARRAY(osc_texts) osc_setting_groups;

/* Powers of two up to the cores, and the cores, but not the count that is in effect. */
osc_setting_groups osc_tune_threads(osc_arena *arena, const osc_tune_target *target, int cores);

/* The option that replays a CUDA graph, if it applies and is off. */
osc_setting_groups osc_tune_graph(osc_arena *arena, const osc_tune_target *target);

/* The others that apply to this goal and target, and differ from its set-up. */
osc_setting_groups osc_tune_settings(osc_arena *arena, osc_goal goal,
                                     const osc_tune_target *target);

/* Whether `setup` allows a lower precision than `start` does. */
bool osc_lowers_precision(const osc_setup *setup, const osc_setup *start);

#endif
