/* Reads lines "IN<TAB>OUT", normalizes each model and applies every exact rewrite to it, and
 * answers with a line of JSON: the matches of each rewrite. Nothing is run, so it is quick enough
 * for many random graphs. With an argument, OUT gets external data of that name. A line that starts
 * with "!" gets only stock operators. ONLY_REWRITES may list the rewrites to apply, exact or not.
 * REWRITE_TARGET may be "cuda", "cuda-fp16" (which adds fp32-to-fp16) or another device, and
 * REWRITE_RELEASE a release of ONNX Runtime. */
#include "io/json/write.h"
#include "model/onnx/model.h"
#include "model/onnx/save.h"
#include "rewrite/bundle.h"
#include "rewrite/half/half_plan.h"

#include <stdio.h>
#include <stdlib.h>

static osc_status rewrite(const char *input, osc_model **model, const char *path,
                          const char *data_name, bool without_kernels, osc_buf *answer,
                          osc_error *err)
{
    osc_bundle_request request = {.without_kernels = without_kernels,
                                  .can_load_cuda_kernels = getenv("WITH_CUDA_KERNELS")};
    osc_bundle_result result;
    const char *only = getenv("ONLY_REWRITES");
    for (size_t i = 0; i < OSC_REWRITE_COUNT; i++) {
        request.chosen[i] = !only || osc_among(osc_rewrites[i]->name, only);
        request.allowed[i] = only != NULL;
    }
    const char *target = getenv("REWRITE_TARGET");
    if (target && osc_same(target, "cuda-fp16"))
        request.chosen[OSC_FP32_TO_FP16] = request.allowed[OSC_FP32_TO_FP16] = true;
    if (target && *target)
        request.target.provider =
            osc_target_of_device(osc_starts(target, "cuda") ? "cuda" : target);
    request.target.release = getenv("REWRITE_RELEASE");
    do {
        osc_model_close(*model);
        OSC_TRY(osc_model_open(input, model, err));
        if (!*model)
            return OSC_FAIL(err, OSC_BAD_INPUT, "it is in ONNX Runtime's own format");
        osc_list_named_caches(answer->arena, *model, &request.use.caches);
        OSC_TRY(osc_bundle_prepare(*model, &request, err));
        OSC_TRY(osc_bundle_apply(*model, &request, answer->arena, &result, err));
    } while (osc_bundle_must_start_over(&result, &request));
    OSC_TRY(osc_model_save(*model, path, data_name, NULL, err));
    for (size_t i = 0; i < OSC_REWRITE_COUNT; i++) {
        const osc_rewrite_result *r = &result.rewrites[i];
        osc_buf_printf(answer, "%s\"%s\": %zu", i ? ", " : "", osc_rewrites[i]->name,
                       r->outcome == OSC_REWRITE_APPLIED ? r->matches : 0);
        if (r->first_near_miss && getenv("SHOW_NEAR_MISSES"))
            fprintf(stderr, "%s: %s\n", osc_rewrites[i]->name, r->first_near_miss);
    }
    return OSC_OK;
}

int main(int argc, char **argv)
{
    for (char line[8192]; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = 0;
        char *out = strchr(line, '\t');
        if (!out)
            return 2;
        *out++ = 0;
        osc_arena arena = {0};
        osc_buf answer = {.arena = &arena};
        osc_model *model = NULL;
        osc_error err;
        bool without_kernels = *line == '!';
        if (rewrite(line + without_kernels, &model, out, argc > 1 ? argv[1] : NULL, without_kernels,
                    &answer, &err) != OSC_OK) {
            osc_buf_text(&answer, "\"error\": ");
            osc_json_write_string(&answer, err.message);
        }
        printf("{%s}\n", osc_buf_string(&answer));
        fflush(stdout);
        osc_model_close(model);
        osc_arena_free(&arena);
    }
    return 0;
}
