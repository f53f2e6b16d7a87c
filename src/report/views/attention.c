/* Every attention block, with the kernel that it was seen or is expected to use. */
#include "report/views/views.h"

static osc_cell size_cell(int64_t size)
{
    return osc_count(size < 0 ? NAN : (double)size);
}

void osc_view_attention(const osc_view *view)
{
    const osc_facts *facts = view->facts;
    osc_table *data = osc_report_data(
        view->report, "attention",
        "node,op,type,head_size,queries,keys,observed,expected,obstacle,fused,provider,phase",
        osc_screen_in_csv(view->screen, OSC_BY_ATTENTION));
    size_t rows = osc_screen_rows(view->screen, OSC_BY_ATTENTION, 0), shown = 0;
    osc_table *screen =
        rows ? osc_report_screen(view->report, "Attention,Type,Head,Queries,Keys,Observed,Expected")
             : NULL;
    for (const osc_scope *scope = facts->scopes.at; scope < facts->scopes.at + facts->scopes.len;
         scope++) {
        for (size_t i = 0; i < scope->attention.len; i++) {
            const osc_attention_block *b = &scope->attention.at[i];
            const char *observed = osc_sdpa_name(b->observed),
                       *expected = osc_sdpa_name(b->expected.kernel);
            osc_cell type = osc_text(osc_dtype_name(b->type));
            OSC_CELLS(data, osc_text(b->anchor->name), osc_text(b->anchor->op), type,
                      size_cell(b->head_size), size_cell(b->queries), size_cell(b->keys),
                      osc_text(observed), osc_text(expected), osc_text(b->expected.obstacle),
                      osc_flag(!b->scores), osc_text_or_unknown(b->anchor->provider),
                      osc_text(scope->steps.phase));
            if (shown++ < rows)
                OSC_CELLS(screen, osc_text(b->anchor->name), type, size_cell(b->head_size),
                          size_cell(b->queries), size_cell(b->keys),
                          osc_text(observed   ? observed
                                   : expected ? "not seen"
                                              : "fused"),
                          osc_text(expected ? expected : ""));
        }
    }
    if (rows && !shown)
        osc_report_note(view->report, "No attention block was found.");
}
