/* A run that is spent reading weights. */
#include "diagnose/rules/context.h"

#define LEAST_SHARE 0.5
#define LEAST_PART_OF_LIMIT 0.35
/* Smaller weights stay in the caches. */
#define LEAST_WEIGHT_BYTES 16e6
/* Each weight is used for at most this many rows. */
#define MOST_ROWS 4.0

static const char *how_to_quantize(osc_diagnosis *c)
{
    if (c->live && c->live->in_genai)
        return "Build the folder with 4-bit weights, then check the outputs:\n"
               "python -m onnxruntime_genai.models.builder -m MODEL_NAME -o FOLDER -p int4 -e cpu";
    bool searches = c->search->passes.len > 0;
    return osc_say(c,
                   "%s, then check the outputs:\n"
                   "from onnxruntime.quantization import QuantType, quantize_dynamic\n"
                   "quantize_dynamic(%s, \"int8.onnx\", op_types_to_quantize=[\"MatMul\"], "
                   "weight_type=QuantType.QInt8)",
                   searches ? "The quantizer does not reach into a search node. Quantize the "
                              "decoder before it is wrapped in one"
                            : "Quantize them",
                   searches ? "\"decoder.onnx\"" : osc_say_model(c));
}

static void check(osc_diagnosis *c)
{
    osc_suspects readers = {0};
    double bytes = 0, ns = 0, float_bytes = 0;
    OSC_EACH_STEP (c->steps, step) {
        const osc_shape *result = osc_step_output(step, 0);
        if (step->kind != OSC_OP_MATMUL || !(step->cost.weight_bytes > step->cost.bytes / 2) ||
            (!step->on_cpu && !(step->cost.device_ns > 0)) ||
            osc_shape_elements(result) > MOST_ROWS * (double)osc_shape_dim(result, -1) ||
            osc_is_explained(c, step))
            continue;
        bool is_float = osc_step_is(step, "MatMul FusedMatMul Gemm FusedGemm");
        /* A quarter of the bytes still have to be read. */
        osc_suspect(c, &readers, step, is_float ? 0.75 : 0.5);
        bytes += step->cost.weight_bytes;
        float_bytes += is_float ? step->cost.weight_bytes : 0;
        ns += step->ns;
    }
    double limit =
        c->live && !c->steps->has_device ? c->live->limits.all_threads.bytes_per_ns : NAN;
    if (bytes < LEAST_WEIGHT_BYTES || ns < LEAST_SHARE * c->steps->run_ns ||
        bytes / ns < LEAST_PART_OF_LIMIT * limit)
        return;
    bool decodes = false;
    for (size_t i = 0; i < c->attention->len; i++)
        decodes |=
            c->attention->at[i].queries == 1 && !(c->attention->at[i].anchor->cost.calls > 1);
    osc_finding_draft draft = {
        .suspects = &readers,
        .inherent = true,
        .message = osc_say(
            c, "%s of weights a %s at %s GB/s%s: only smaller weights will help much.",
            osc_show_bytes(bytes).text, decodes ? "token" : "run", osc_show_number(bytes / ns).text,
            isnan(limit)
                ? ""
                : osc_say(c, ", where this machine reads %s", osc_show_number(limit).text)),
        .remedy = osc_manual_remedy("quantize-weights"),
        .fix = float_bytes > bytes / 2
                   ? how_to_quantize(c)
                   : "They are quantized already. Batch requests, so that one reading serves "
                     "several, or go to 4 bits from the float model (pip install onnx-ir):\n"
                     "python -m onnxruntime.quantization.matmul_nbits_quantizer --input_model "
                     "float.onnx --output_model int4.onnx --accuracy_level 4",
    };
    osc_raise(c, &draft);
}

const osc_rule osc_rule_memory_bound = {
    .id = "memory-bound",
    .summary = "The run is spent reading weights, as a decode step is.",
    .evidence = "MatMuls of at most 4 rows read 16 MB or more of weights and take half of the run. "
                "In a live run they must also reach 35% of this machine's measured bandwidth.",
    .stake = "What weights of a quarter the size would save, or of half the size if they are "
             "quantized already. It is inherent in the model, so always info.",
    .advice =
        "Quantize the weights, or batch requests. More threads and fusion will not help much.",
    .each_phase = true,
    .check = check,
};
