/* usage: meter_calls PROGRAM ORT LIMITS ORIGINAL SUBJECT DATA|- steps|prefill [INPUT VALUE...]
 * Uses a meter as a search does. It prints one line of JSON for each value of the subject's own
 * input, or with no such input one line with the outputs of the first request. */
#include "base/units.h"
#include "experiment/quality/meter.h"

#include <stdio.h>
#include <stdlib.h>

enum { PROGRAM = 1, ORT, LIMITS, ORIGINAL, SUBJECT, DATA, MODE, INPUT, VALUES, MOST_REQUESTS = 40 };

static osc_status print_outputs(osc_subject *subject, bool skips_steps, osc_arena *arena,
                                osc_error *err)
{
    osc_saved_outputs outputs;
    OSC_TRY(osc_subject_outputs(subject, 0, skips_steps, arena, &outputs, err));
    printf("[");
    for (size_t i = 0; i < outputs.tensors.len; i++) {
        const osc_feed *tensor = &outputs.tensors.at[i];
        double sum = 0;
        for (size_t k = 0; k < (size_t)osc_shape_elements(&tensor->shape); k++)
            sum += osc_element_get(tensor->shape.type, tensor->data.at, k);
        printf("%s[\"%s\", %s, %.9g]", i ? ", " : "", tensor->name,
               osc_shape_sizes_text(arena, &tensor->shape), sum);
    }
    printf("]\n");
    osc_saved_outputs_close(&outputs);
    return OSC_OK;
}

static osc_status print_figure(osc_subject *subject, const osc_measuring *measuring,
                               osc_arena *arena, osc_error *err)
{
    osc_quality quality;
    OSC_TRY(osc_subject_measure(subject, measuring, arena, &quality, err));
    if (quality.broken)
        return OSC_FAIL(err, OSC_RUNTIME, "%s", quality.broken);
    const osc_quality_figure *figure = quality.figures.at;
    printf("{\"value\": %.17g, \"cautious\": %.17g, \"loss\": %.17g, \"loss_at_limit\": %.17g}\n",
           figure->value, figure->cautious_value, figure->loss, osc_quality_loss_at_limit(figure));
    return OSC_OK;
}

static osc_status use(osc_meter *meter, osc_subject *subject, int count, char **words,
                      osc_arena *arena, osc_error *err)
{
    osc_feed input = {.shape.type = OSC_FLOAT32, .fill = OSC_FILL_CONSTANT};
    osc_measuring measuring = {.extra = {&input, 1, 1},
                               .keeps_reference = true,
                               .skips_steps = osc_same(words[MODE], "prefill")};
    if (count == INPUT)
        return print_outputs(subject, measuring.skips_steps, arena, err);
    for (uint32_t i = 0; i < OSC_MIN(osc_meter_request_count(meter), MOST_REQUESTS); i++)
        OSC_PUSH(arena, measuring.requests, i);
    input.name = words[INPUT];
    for (int i = VALUES; i < count; i++) {
        input.low = strtod(words[i], NULL);
        OSC_TRY(print_figure(subject, &measuring, arena, err));
    }
    return OSC_OK;
}

static osc_status run(osc_workspace *workspace, int count, char **words, osc_meter **meter,
                      osc_subject **subject, osc_error *err)
{
    osc_quality_limits limits = {0};
    osc_runtimes runtimes = {0};
    osc_run_request request = OSC_DEFAULT_RUN_REQUEST;
    request.ort = words[ORT];
    request.setup.threads = 1;
    request.setup.model = words[ORIGINAL];
    request.inputs.data = osc_same(words[DATA], "-") ? NULL : words[DATA];
    OSC_TRY(osc_parse_quality(&workspace->arena, words[LIMITS], &limits, err));
    OSC_TRY(osc_meter_open(workspace, &request, &limits, meter, err));
    OSC_TRY(osc_runtimes_choose(workspace, request.ort, NULL, &runtimes, err));
    request.setup.model = words[SUBJECT];
    OSC_TRY(osc_subject_open(*meter, runtimes.at[0], &request.setup, subject, err));
    return use(*meter, *subject, count, words, &workspace->arena, err);
}

int main(int count, char **words)
{
    if (count < INPUT)
        return 2;
    osc_workspace workspace = {.program = words[PROGRAM], .timeout_ns = 300 * OSC_SECOND};
    osc_meter *meter = NULL;
    osc_subject *subject = NULL;
    osc_error err;
    osc_status status = run(&workspace, count, words, &meter, &subject, &err);
    if (status != OSC_OK)
        fprintf(stderr, "%s\n", err.message);
    osc_subject_close(subject);
    osc_meter_close(meter);
    osc_workspace_close(&workspace);
    return status != OSC_OK;
}
