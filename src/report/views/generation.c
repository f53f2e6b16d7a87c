/* Time to first token and tokens a second, and how a step grows with its context. */
#include "report/views/views.h"

#include "base/units.h"
#include "diagnose/groups.h"
#include "os/path.h"
#include "report/views/device_memory.h"

enum { PER_TOKENS = 1000 };

static double prefill_rate(const osc_generated *row)
{
    if (row->prompt_follows_encoder)
        return NAN;
    return (double)(row->batch * row->prompt_tokens) * OSC_SECOND / row->ttft_ns.median;
}

static double decode_rate(const osc_generated *row)
{
    return (double)row->batch * OSC_SECOND / row->mean_token_ns;
}

static void add_lines(osc_report *report, const osc_generated *row)
{
    osc_buf line = {.arena = &report->arena};
    if (row->token_ns.count)
        osc_buf_printf(&line, "median %s", osc_show_time(row->token_ns.median).text);
    const struct {
        const char *label;
        double ns;
    } parts[] = {
        {"p90", row->token_ns.p90}, {"p99", row->token_ns.p99}, {"sampling", row->sampling_ns}};
    for (size_t i = 0; i < OSC_COUNT_OF(parts); i++)
        if (!isnan(parts[i].ns))
            osc_buf_printf(&line, "%s%s %s", line.len ? ", " : "", parts[i].label,
                           osc_show_time(parts[i].ns).text);
    if (!isnan(row->growth_ns))
        osc_buf_printf(&line, "; %s more for each 1,000 tokens of context",
                       osc_show_time(row->growth_ns * PER_TOKENS).text);
    if (line.len)
        osc_report_line(report, "A token", "%s", osc_buf_string(&line));
}

void osc_view_generation(osc_report *report, const osc_screen *screen, const char *model_path,
                         const osc_generated *rows, size_t count)
{
    osc_table *data = osc_report_data(report, "generation",
                                      "batch,prompt_tokens,new_tokens,ttft_us,prefill_tok_s,decode_"
                                      "tok_s,generations,token_median_us,token_p90_us,"
                                      "token_p99_us,sampling_us,loop_us,growth_us_per_1000,peak_"
                                      "memory_bytes,device_memory_bytes,ttft_low_us,ttft_high_us,"
                                      "decode_tok_s_low,decode_tok_s_high,tokens,encoder_us,"
                                      "device_arena_bytes",
                                      !screen->by);
    osc_table *table = osc_report_screen(
        report, "Batch,Prompt,New,TTFT,Prefill tok/s,Decode tok/s,Mean token,Repeats,Peak memory");
    bool on_device = osc_add_device_column(report, table, &rows[0].device_memory);
    for (const osc_generated *row = rows; row < rows + count; row++) {
        osc_cell first[] = {osc_count(row->batch),         osc_count(row->prompt_tokens),
                            osc_count(row->new_tokens),    osc_time(row->ttft_ns.median),
                            osc_number(prefill_rate(row)), osc_number(decode_rate(row))};
        osc_table_add(data, first, OSC_COUNT_OF(first));
        OSC_CELLS(data, osc_count(row->ttft_ns.count), osc_time(row->token_ns.median),
                  osc_time(row->token_ns.p90), osc_time(row->token_ns.p99),
                  osc_time(row->sampling_ns), osc_time(row->loop_ns),
                  osc_time(row->growth_ns * PER_TOKENS), osc_bytes(row->peak_bytes),
                  osc_bytes(row->device_memory.process_bytes));
        osc_interval ttft_ns = osc_summary_interval(&row->ttft_ns);
        double second_ns = (double)(row->batch * OSC_SECOND);
        OSC_CELLS(data, osc_time(ttft_ns.low), osc_time(ttft_ns.high),
                  osc_number(second_ns / row->step_ns.high),
                  osc_number(second_ns / row->step_ns.low), osc_sizes(&row->tokens),
                  osc_time(row->encoder_ns.count ? row->encoder_ns.median : NAN),
                  osc_bytes(row->device_memory.arena_bytes));
        osc_table_add(table, first, OSC_COUNT_OF(first));
        OSC_CELLS(table, osc_time(row->mean_token_ns), osc_count(row->ttft_ns.count),
                  osc_bytes(row->peak_bytes));
        if (on_device)
            OSC_CELLS(table, osc_bytes(osc_shown_device_bytes(&row->device_memory)));
    }
    const osc_generated *last = &rows[count - 1];
    data = osc_report_data(report, "token_times", "token,context,median_us", false);
    for (size_t i = 0; i < last->steps.len; i++)
        OSC_CELLS(data, osc_count(i + 2), osc_count((size_t)last->decoder_prompt_tokens + i + 1),
                  osc_time(last->steps.at[i]));
    osc_report_headline(
        report, "%s: first token in %s%s%s (batch %lld, prompt %s)", osc_basename(model_path),
        osc_show_time(last->ttft_ns.median).text,
        last->encoder_ns.count
            ? osc_arena_printf(&report->arena, ", %s of it in the encoder",
                               osc_show_share(last->encoder_ns.median / last->ttft_ns.median).text)
            : "",
        isnan(decode_rate(last)) ? ""
                                 : osc_arena_printf(&report->arena, ", then %s tokens a second",
                                                    osc_show_number(decode_rate(last)).text),
        (long long)last->batch, osc_show_count((double)last->prompt_tokens).text);
    add_lines(report, last);
    if (count > 1)
        osc_report_note(report, "The findings and the breakdown are those of the last row.");
}

/* For each operator, the median time over some runs of those nodes whose shapes differ in `other`.
 */
static double *growing_times(const osc_view *view, const osc_groups *ops, const osc_run *runs,
                             size_t count, const osc_run *other)
{
    const osc_timeline *t = view->timeline;
    uint32_t *other_site = osc_arena_links(view->scratch, t->places.len);
    int64_t *sums = OSC_NEW(view->scratch, int64_t, ops->labels.len * count);
    double *medians = OSC_NEW(view->scratch, double, ops->labels.len);
    if (!other_site || !sums || !medians)
        return NULL;
    for (osc_walk walk = osc_walk_nodes(t, other); walk.at < walk.end; walk.at++)
        other_site[t->calls[*walk.at].place] = t->trace->events.at[*walk.at].site;
    for (size_t r = 0; r < count; r++) {
        for (osc_walk walk = osc_walk_nodes(t, &runs[r]); walk.at < walk.end; walk.at++) {
            const osc_call *call = &t->calls[*walk.at];
            const osc_cost *cost = &view->tally->places[call->place];
            /* Attention on a shared buffer grows with no change of shape. Reshapes change only
             * theirs. */
            bool reshaped = other_site[call->place] != t->trace->events.at[*walk.at].site;
            if (reshaped ? cost->bytes != 0 : osc_ends(osc_place_op(t, call->place), "Attention"))
                sums[ops->of_place[call->place] * count + r] += call->self_ns;
        }
    }
    for (size_t op = 0; op < ops->labels.len; op++)
        medians[op] = osc_median(sums + op * count, count);
    return medians;
}

void osc_view_growth(const osc_view *view, size_t steps_each, int64_t early_context,
                     int64_t late_context)
{
    const osc_timeline *t = view->timeline;
    osc_table *data = osc_report_data(view->report, "growth",
                                      "op,early_context,early_us,late_context,late_us", false);
    osc_groups ops;
    if (!steps_each || t->runs.len < 2 * steps_each || view->facts->scopes.at[0].steps.has_device ||
        !osc_group_places(view->scratch, t, &view->facts->join, OSC_GROUP_OP_KIND, &ops))
        return;
    const osc_run *late_runs = t->runs.at + t->runs.len - steps_each,
                  *early_runs = late_runs - steps_each;
    const double *early = growing_times(view, &ops, early_runs, steps_each, late_runs);
    const double *late = growing_times(view, &ops, late_runs, steps_each, early_runs);
    osc_cost *gains = OSC_NEW(view->scratch, osc_cost, ops.labels.len);
    if (!early || !late || !gains)
        return;
    for (size_t op = 0; op < ops.labels.len; op++)
        gains[op] = (osc_cost){.calls = late[op] > early[op], .self_ns = late[op] - early[op]};
    osc_ids order = osc_rank_costs(view->scratch, &ops.labels, gains, false, false);
    osc_buf line = {.arena = view->scratch};
    for (size_t i = 0; i < order.len; i++) {
        uint32_t op = order.at[i];
        OSC_CELLS(data, osc_text(ops.labels.at[op]), osc_count(early_context), osc_time(early[op]),
                  osc_count(late_context), osc_time(late[op]));
        if (i < 3)
            osc_buf_printf(&line, "%s%s +%s", i ? ", " : "", ops.labels.at[op],
                           osc_show_time(gains[op].self_ns).text);
    }
    if (line.len)
        osc_report_line(view->report, "Grows", "from a context of %s to %s: %s",
                        osc_show_count((double)early_context).text,
                        osc_show_count((double)late_context).text, osc_buf_string(&line));
}
