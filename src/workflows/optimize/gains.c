/* Until the last race is run, the gain over the original is the product of the gains so far. */
#include "workflows/optimize/gains.h"

osc_agreement osc_tokens_of_race(const osc_pipeline *p, const osc_variant variants[2])
{
    return osc_tokens_compare(&p->workspace->arena, &variants[0].tokens, &variants[1].tokens);
}

void osc_record_step(osc_pipeline *p, const char *label, const osc_pipeline_draft *draft)
{
    if (p->gate.meter)
        OSC_PUSH(&p->workspace->arena, p->result->steps,
                 (osc_optimize_step){
                     .label = label,
                     .bytes = osc_pipeline_draft_bytes(p, draft),
                     .results = {OSC_NO_RACE_RESULT, OSC_NO_RACE_RESULT, OSC_NO_RACE_RESULT},
                     .quality = draft->quality});
}

static void chain(const osc_pipeline *p, osc_interval earlier, osc_interval *ratio,
                  osc_verdict *verdict)
{
    *ratio = (osc_interval){.value = ratio->value * earlier.value,
                            .low = ratio->low * earlier.low,
                            .high = ratio->high * earlier.high};
    *verdict = osc_judge(*ratio, p->request->margin);
}

static void chain_results(const osc_pipeline *p, const osc_variant *earlier, osc_variant *total)
{
    for (int m = 0; m < OSC_METRICS; m++)
        chain(p, earlier->results[m].ratio, &total->results[m].ratio, &total->results[m].verdict);
    const osc_costs *from = &earlier->costs;
    osc_costs *to = &total->costs;
    chain(p, from->load_ns.ratio, &to->load_ns.ratio, &to->load_ns.verdict);
    chain(p, from->first_answer_ns.ratio, &to->first_answer_ns.ratio, &to->first_answer_ns.verdict);
    chain(p, from->peak_bytes.ratio, &to->peak_bytes.ratio, &to->peak_bytes.verdict);
    chain(p, from->item_ns.ratio, &to->item_ns.ratio, &to->item_ns.verdict);
}

void osc_record_win(osc_pipeline *p, const osc_variant variants[2], bool is_against_original)
{
    osc_comparison_row *rows = p->result->rows;
    osc_variant total = variants[1];
    if (!is_against_original)
        chain_results(p, &rows[1].variant, &total);
    if (p->result->tokens.verdict != OSC_OUTPUTS_DIFFER || is_against_original)
        p->result->tokens = osc_tokens_of_race(p, variants);
    if (is_against_original)
        rows[0].variant = variants[0];
    rows[1].variant = total;
    p->result->is_timed = true;
    if (p->result->steps.len)
        memcpy(p->result->steps.at[p->result->steps.len - 1].results, total.results,
               sizeof total.results);
}
