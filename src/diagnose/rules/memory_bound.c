/* A run that is spent reading weights. */
#include "diagnose/rules/context.h"

#define LEAST_SHARE 0.5
#define LEAST_PART_OF_LIMIT 0.35
/* Smaller weights stay in the caches. */
#define LEAST_WEIGHT_BYTES 16e6

/* On SmolLM2, float32 to 16 bits and to MatMulNBits of 8 bits each saved half of the products'
 * time. From either of those to 4 bits saved a third. */
#define SAVED_FROM_FLOAT32 0.5
#define SAVED_BY_4_BITS (1 / 3.0)

typedef enum { FULL, HALF, BYTE, NIBBLE, WIDTH_COUNT } width;

typedef struct {
    osc_suspects nodes, of_width[WIDTH_COUNT];
    double bytes, width_bytes[WIDTH_COUNT];
    width usual; /* of most of the bytes */
} weight_readers;

/* The scales of quantized weights add up to two bits. */
static width width_of(double bits)
{
    return bits > 24 ? FULL : bits > 12 ? HALF : bits > 7 ? BYTE : NIBBLE;
}

static weight_readers find_readers(osc_diagnosis *c)
{
    weight_readers readers = {0};
    OSC_EACH_STEP (c->steps, step) {
        double bits = osc_step_weight_bits(step);
        if (isnan(bits) || (!step->on_cpu && !(step->cost.device_ns > 0)) ||
            osc_is_explained(c, step))
            continue;
        width own = width_of(bits);
        osc_suspect(c, &readers.nodes, step, 1);
        osc_suspect(c, &readers.of_width[own], step, 1);
        readers.bytes += step->cost.weight_bytes;
        readers.width_bytes[own] += step->cost.weight_bytes;
        if (readers.width_bytes[own] > readers.width_bytes[readers.usual])
            readers.usual = own;
    }
    return readers;
}

/* The time of the nodes that the rewrite takes. It may leave some, whose weights are not exact. */
static double narrowed_ns(osc_diagnosis *c, const osc_suspects *nodes)
{
    double ns = 0;
    for (size_t i = 0; i < nodes->steps.len; i++) {
        osc_suspects one = {.steps = {.at = &nodes->steps.at[i], .len = 1}};
        if (osc_rewrite_remedy(c, "narrow-weights", &one, NULL).applies != OSC_DOES_NOT_APPLY)
            ns += nodes->steps.at[i]->ns;
    }
    return ns;
}

/* Whether the weights can be halved with no loss, or have been. Only the model's values can tell.
 * If not, `*aside` may get a sentence that says so. */
static bool advise_narrowing(osc_diagnosis *c, const osc_suspects *nodes, osc_finding_draft *draft,
                             const char **aside)
{
    if (c->steps->has_device)
        return false;
    osc_remedy remedy = osc_rewrite_remedy(c, "narrow-weights", nodes, NULL);
    if (remedy.kind == OSC_REMEDY_REWRITE && remedy.applies != OSC_APPLIES) {
        *aside = remedy.applies == OSC_NOT_JUDGED
                     ? "Pass --model to learn whether they fit 16 bits with no loss."
                     : osc_say_obstacle(c, &remedy);
        return false;
    }
    double ns = narrowed_ns(c, nodes);
    if (ns < LEAST_SHARE * nodes->ns)
        return false;
    draft->at_stake_ns = SAVED_FROM_FLOAT32 * ns;
    draft->inherent = false;
    draft->remedy = remedy;
    draft->fix = osc_say_rewrite_fix(
        c, &remedy, "Their values fit 16 bits exactly, so store half the bytes, with no loss", "");
    return true;
}

/* `optimize` quantizes only for the CPU, and cannot judge the ids that a search node gives. */
static void advise_by_hand(osc_diagnosis *c, int bits, const char *model, osc_finding_draft *draft)
{
    draft->remedy = osc_manual_remedy("quantize-weights");
    draft->fix = osc_say(
        c,
        "Quantize the float32 %s to %d bits%s (pip install onnx-ir), and check the outputs:\n"
        "from onnxruntime.quantization.matmul_nbits_quantizer import "
        "MatMulNBitsQuantizer\n"
        "q = MatMulNBitsQuantizer(%s, bits=%d, block_size=32, accuracy_level=4)\n"
        "q.model.replace_gemm_with_matmul()\n"
        "q.process()\n"
        "q.model.save_model_to_file(\"int%d.onnx\", True)",
        c->search->passes.len ? "decoder" : "model", bits,
        c->search->passes.len ? " before it is wrapped in a search node" : "",
        c->search->passes.len ? "\"decoder.onnx\"" : model, bits, bits);
}

static void advise(osc_diagnosis *c, const weight_readers *readers, osc_finding_draft *draft)
{
    const osc_suspects *nodes = &readers->of_width[readers->usual];
    const char *aside = NULL;
    if (readers->usual == FULL && advise_narrowing(c, nodes, draft, &aside))
        return;
    if (readers->usual == NIBBLE) {
        draft->unmeasured = true;
        draft->remedy = osc_manual_remedy("batch-requests");
        draft->fix = "Narrower weights would cost too much quality. Batch requests, so that one "
                     "reading serves several, or take a smaller model.";
        return;
    }
    bool is_quantized = readers->usual == BYTE;
    draft->at_stake_ns =
        (readers->usual == FULL ? SAVED_FROM_FLOAT32 : SAVED_BY_4_BITS) * nodes->ns;
    if (c->steps->has_device || c->search->passes.len)
        advise_by_hand(c, is_quantized ? 4 : 8, is_quantized ? "\"float.onnx\"" : osc_say_model(c),
                       draft);
    else if (is_quantized)
        osc_advise_quantizing_again(
            c,
            "Batch requests, so that one reading serves several. Or allow more loss, so that some "
            "of the float model's layers can take 4 bits",
            true, draft);
    else if (osc_op_reads_panels(nodes->steps.at[0]->op) && readers->usual == HALF)
        osc_advise_quantizing_again(
            c, "Quantize the original model, within a loss of quality that you choose", false,
            draft);
    else
        osc_advise_quantizing(c, "Quantize them, within a loss of quality that you choose", draft);
    if (aside)
        draft->fix = osc_say(c, "%s %s", aside, draft->fix);
}

static void check(osc_diagnosis *c)
{
    static const char *const widths[WIDTH_COUNT] = {"32-bit", "16-bit", "8-bit", "4-bit"};
    weight_readers readers = find_readers(c);
    double bytes = readers.bytes, ns = readers.nodes.ns;
    double limit =
        c->live && !c->steps->has_device ? c->live->limits.all_threads.bytes_per_ns : NAN;
    if (bytes < LEAST_WEIGHT_BYTES || ns < LEAST_SHARE * c->steps->run_ns ||
        bytes / ns < LEAST_PART_OF_LIMIT * limit || !readers.of_width[readers.usual].steps.len)
        return;
    bool decodes = false;
    for (size_t i = 0; i < c->attention->len; i++)
        decodes |=
            c->attention->at[i].queries == 1 && !(c->attention->at[i].anchor->cost.calls > 1);
    osc_finding_draft draft = {
        .suspects = &readers.nodes,
        .inherent = true,
        .message = osc_say(
            c, "%s of weights a %s at %s GB/s%s. %s %s, and reading them takes %s of the run.",
            osc_show_bytes(bytes).text, decodes ? "token" : "run", osc_show_number(bytes / ns).text,
            isnan(limit) ? ""
                         : osc_say(c, ", where this machine reads %s", osc_show_number(limit).text),
            readers.width_bytes[readers.usual] < 0.95 * bytes ? "Most are" : "They are",
            widths[readers.usual], osc_show_share(fmin(ns / c->steps->run_ns, 1)).text),
    };
    advise(c, &readers, &draft);
    osc_raise(c, &draft);
}

const osc_rule osc_rule_memory_bound = {
    .id = "memory-bound",
    .summary = "The run spends its time reading weights from memory, as a decode step does.",
    .evidence = "MatMuls of at most 4 rows read 16 MB or more of weights and take half of the run. "
                "In a live run they must also reach 35% of this machine's measured bandwidth.",
    .stake = "Half of those MatMuls' time for float32 weights, a third for 16 or 8 bits, and none "
             "for 4 bits. The finding is only info, unless the weights can be stored in half the "
             "size with no loss.",
    .advice = "The float32 weights of most language models fit 16 bits exactly. If yours do, run "
              "`ortscope optimize`, whose narrow-weights rewrite stores them so. Otherwise "
              "quantize them with `ortscope optimize IN OUT --quality LIMIT`, or batch requests. "
              "More threads and fusion will not help much.",
    .each_phase = true,
    .check = check,
};
