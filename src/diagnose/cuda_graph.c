/* ONNX Runtime refuses to capture control flow and copies. It does not look for the other
 * obstacles, with which a capture fails later, or replays give stale results. */
#include "diagnose/cuda_graph.h"

#include "base/provider.h"

#include <stdlib.h>

#define DATA_SHAPED_OPS "NonZero Unique Compress NonMaxSuppression"

/* Whether a step reads the elements of this input on the host, where they decide its sizes. */
static bool reads_on_host(const osc_step *step, uint32_t position)
{
    if (step->on_cpu)
        return !osc_step_is(step, "Shape Size");
    return osc_step_is(step, "Range ConstantOfShape") ||
           (position && (osc_starts(step->op, "Reduce") ||
                         osc_step_is(step, "Reshape Expand Tile Slice Split Squeeze Unsqueeze Pad "
                                           "Resize Upsample TopK CumSum")));
}

static void check_ports(osc_arena *arena, const osc_join *join, const osc_step *step,
                        const char **obstacles)
{
    const osc_model *model;
    const osc_node *node = osc_join_node(join, step->place, &model);
    if (!node || node->graph != OSC_MAIN_GRAPH || !osc_same(node->op, step->op))
        return;
    for (uint32_t i = 0; i < node->input_count && !obstacles[OSC_BLOCKED_BY_HOST_INPUT]; i++) {
        const osc_value *value =
            node->inputs[i] == OSC_NONE ? NULL : &model->values.at[node->inputs[i]];
        if (value && value->is_input && value->weight == OSC_NONE && reads_on_host(step, i))
            obstacles[OSC_BLOCKED_BY_HOST_INPUT] =
                osc_arena_printf(arena, "%s reads the input %s on the host", step->op, value->name);
    }
    bool writes_on_host = step->on_cpu || osc_step_is(step, "Shape Size");
    for (uint32_t i = 0; writes_on_host && i < node->output_count; i++) {
        const osc_value *value =
            node->outputs[i] == OSC_NONE ? NULL : &model->values.at[node->outputs[i]];
        if (value && value->is_output && !obstacles[OSC_BLOCKED_BY_HOST_OUTPUT])
            obstacles[OSC_BLOCKED_BY_HOST_OUTPUT] =
                osc_arena_printf(arena, "the output %s is made on the host", value->name);
    }
}

/* The obstacle that a step is by itself, and in `*words` what follows its name. */
static osc_capture_obstacle obstacle_of(const osc_step *step, const char **words)
{
    if (step->kind == OSC_OP_CONTROL) {
        *words = "is control flow";
        return OSC_BLOCKED_BY_CONTROL_FLOW;
    }
    if (osc_step_is(step, DATA_SHAPED_OPS)) {
        *words = "gives a shape that depends on the data";
        return OSC_BLOCKED_BY_DATA_SHAPES;
    }
    if (osc_mentions(step->op, "Random Multinomial Bernoulli")) {
        *words = "would draw the same numbers in every replay";
        return OSC_BLOCKED_BY_RANDOMNESS;
    }
    *words = "runs on the CPU";
    return osc_step_is_cpu_work(step) ? OSC_BLOCKED_BY_CPU_NODES : OSC_CAPTURE_OBSTACLES;
}

/* Copies that serve no real work on the CPU carry sizes there, or back. */
static void check_copies(osc_arena *arena, const osc_steps *steps, const char **obstacles)
{
    if (obstacles[OSC_BLOCKED_BY_CPU_NODES] || obstacles[OSC_BLOCKED_BY_CONTROL_FLOW])
        return;
    OSC_EACH_STEP (steps, step) {
        if (osc_same(step->op, "MemcpyToHost") && !obstacles[OSC_BLOCKED_BY_DATA_SHAPES])
            obstacles[OSC_BLOCKED_BY_DATA_SHAPES] =
                osc_arena_printf(arena, "%s needs a result of the device on the host",
                                 step->next ? step->next->name : "a node");
        else if (osc_same(step->op, "MemcpyFromHost"))
            obstacles[OSC_BLOCKED_BY_COPIED_SIZES] =
                "sizes are computed on the CPU and copied to the device";
    }
}

osc_capture_check osc_check_capture(osc_arena *arena, const osc_join *join, const osc_steps *steps,
                                    const osc_request_mix *mix, bool cache_grows)
{
    osc_capture_check check = {0};
    OSC_EACH_STEP (steps, step)
        if (!step->on_cpu && step->kind != OSC_OP_VIEW &&
            osc_among(osc_provider_append_name(step->provider), "CUDA TensorRT"))
            check.launches += step->cost.calls;
    if (!(check.launches > 0))
        return check;
    OSC_EACH_STEP (steps, step) {
        const char *words;
        osc_capture_obstacle obstacle = obstacle_of(step, &words);
        if (obstacle != OSC_CAPTURE_OBSTACLES && !check.obstacles[obstacle])
            check.obstacles[obstacle] =
                osc_arena_printf(arena, "the %s node %s %s", step->op, step->name, words);
        if (obstacle != OSC_BLOCKED_BY_CPU_NODES)
            check_ports(arena, join, step, check.obstacles);
    }
    check_copies(arena, steps, check.obstacles);
    if (cache_grows)
        check.obstacles[OSC_BLOCKED_BY_GROWING_CACHE] = "the shapes grow with each token";
    for (size_t i = 0; mix && mix->requests.len && i < mix->dims.len; i++) {
        const osc_dim_range *dim = &mix->dims.at[i];
        if (dim->least != dim->most)
            check.obstacles[OSC_BLOCKED_BY_CHANGING_SHAPES] =
                osc_arena_printf(arena, "%s changes between requests, from %lld to %lld", dim->name,
                                 (long long)dim->least, (long long)dim->most);
    }
    return check;
}

osc_capture_obstacle osc_first_obstacle(const osc_capture_check *check)
{
    int first = 0;
    while (first < OSC_CAPTURE_OBSTACLES && !check->obstacles[first])
        first++;
    return (osc_capture_obstacle)first;
}

const char *osc_obstacles_text(osc_arena *arena, const osc_capture_check *check)
{
    osc_buf text = {.arena = arena};
    for (int i = 0; i < OSC_CAPTURE_OBSTACLES; i++)
        if (check->obstacles[i])
            osc_buf_join(&text, "; ", check->obstacles[i]);
    return text.len ? osc_buf_string(&text) : NULL;
}

const char *osc_capture_obstacle_name(osc_capture_obstacle obstacle)
{
    static const char *const names[OSC_CAPTURE_OBSTACLES] = {
        [OSC_BLOCKED_BY_CONTROL_FLOW] = "control-flow",
        [OSC_BLOCKED_BY_DATA_SHAPES] = "data-dependent-shapes",
        [OSC_BLOCKED_BY_RANDOMNESS] = "random-numbers",
        [OSC_BLOCKED_BY_GROWING_CACHE] = "growing-cache",
        [OSC_BLOCKED_BY_CPU_NODES] = "cpu-nodes",
        [OSC_BLOCKED_BY_HOST_INPUT] = "host-input",
        [OSC_BLOCKED_BY_HOST_OUTPUT] = "host-output",
        [OSC_BLOCKED_BY_COPIED_SIZES] = "copied-sizes",
        [OSC_BLOCKED_BY_CHANGING_SHAPES] = "changing-shapes",
    };
    return names[obstacle];
}

const char *osc_replay_as_python(osc_arena *arena, const osc_texts *ep_options)
{
    long device = strtol(osc_pair_value(ep_options, "device_id", "0"), NULL, 10);
    return osc_arena_printf(arena,
                            "binding, buffers = session.io_binding(), {}\n"
                            "for output in session.get_outputs():\n"
                            "    binding.bind_output(output.name, \"cuda\", %ld)\n"
                            "def run(inputs):  # always of the same shapes, and from one thread\n"
                            "    for name, array in inputs.items():\n"
                            "        if name in buffers:\n"
                            "            buffers[name].update_inplace(array)\n"
                            "        else:\n"
                            "            buffers[name] = "
                            "onnxruntime.OrtValue.ortvalue_from_numpy(array, \"cuda\", %ld)\n"
                            "            binding.bind_ortvalue_input(name, buffers[name])\n"
                            "    session.run_with_iobinding(binding)\n"
                            "    return binding.copy_outputs_to_cpu()",
                            device, device);
}
