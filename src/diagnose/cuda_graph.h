/* What keeps a run from being captured as a CUDA graph. A replay repeats the same kernels on the
 * same addresses, and does none of the host's work. */
#ifndef OSC_DIAGNOSE_CUDA_GRAPH_H
#define OSC_DIAGNOSE_CUDA_GRAPH_H

#include "diagnose/steps.h"
#include "model/inputs/request_mix.h"

/* With fewer, a run is so short that launches cost little whatever their share. */
enum { OSC_LEAST_LAUNCHES = 20 };

/* From the hardest to remove to the easiest. */
typedef enum {
    OSC_BLOCKED_BY_CONTROL_FLOW,
    OSC_BLOCKED_BY_DATA_SHAPES,
    OSC_BLOCKED_BY_RANDOMNESS,
    OSC_BLOCKED_BY_GROWING_CACHE,
    OSC_BLOCKED_BY_CPU_NODES,
    OSC_BLOCKED_BY_HOST_INPUT,
    OSC_BLOCKED_BY_HOST_OUTPUT,
    OSC_BLOCKED_BY_COPIED_SIZES, /* which ONNX Runtime may fold, once the dimensions are fixed */
    OSC_BLOCKED_BY_CHANGING_SHAPES,
    OSC_CAPTURE_OBSTACLES
} osc_capture_obstacle;

typedef struct {
    double launches; /* the calls of CUDA's and TensorRT's nodes in a run, apart from mere views */
    /* For each obstacle, an example as a clause, or NULL. */
    const char *obstacles[OSC_CAPTURE_OBSTACLES];
} osc_capture_check;

/* `mix` is optional. `cache_grows` is for a generation whose inputs get longer with each token. */
osc_capture_check osc_check_capture(osc_arena *arena, const osc_join *join, const osc_steps *steps,
                                    const osc_request_mix *mix, bool cache_grows);

/* OSC_CAPTURE_OBSTACLES if there is none. */
osc_capture_obstacle osc_first_obstacle(const osc_capture_check *check);

/* The clauses of all the obstacles, or NULL. */
const char *osc_obstacles_text(osc_arena *arena, const osc_capture_check *check);

/* As JSON spells it. */
const char *osc_capture_obstacle_name(osc_capture_obstacle obstacle);

/* Python that defines `run(inputs)` for a `session` that replays a graph. */
const char *osc_replay_as_python(osc_arena *arena, const osc_texts *ep_options);

#endif
