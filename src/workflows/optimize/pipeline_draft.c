/* Makes and checks a draft of each part, and sums them up as one. */
#include "workflows/optimize/pipeline.h"

#include "runtime/our_ops.h"

/* Says which part a text is about, if there are several. Accepts NULL. */
static const char *of_part(const osc_optimizer *o, const char *text)
{
    return text && o->name ? osc_arena_printf(&o->workspace->arena, "in %s, %s", o->name, text)
                           : text;
}

static void add_matching(const osc_optimizer *o, const osc_rewrite_result *own,
                         osc_rewrite_result *all)
{
    all->outcome = OSC_MAX(all->outcome, own->outcome);
    all->matches += own->matches;
    all->near_misses += own->near_misses;
    if (!all->first_near_miss)
        all->first_near_miss = of_part(o, own->first_near_miss);
    for (size_t i = 0; i < own->replaced_nodes.len; i++) {
        const char *node = own->replaced_nodes.at[i];
        OSC_PUSH(&o->workspace->arena, all->replaced_nodes,
                 o->name ? osc_arena_printf(&o->workspace->arena, "%s: %s", o->name, node) : node);
    }
    for (size_t i = 0; i < own->notes.len; i++) {
        bool is_new = true;
        for (size_t k = 0; k < all->notes.len; k++)
            is_new &= !osc_same(all->notes.at[k], own->notes.at[i]);
        if (is_new)
            OSC_PUSH(&o->workspace->arena, all->notes, own->notes.at[i]);
    }
}

osc_status osc_pipeline_draft_make(osc_pipeline *p, osc_pipeline_draft *draft,
                                   osc_rewrite_set wanted, osc_error *err)
{
    for (size_t i = 0; i < p->part_count; i++) {
        osc_optimizer *o = &p->parts[i];
        osc_draft *own = &draft->parts[i];
        *own = (osc_draft){.chosen = draft->chosen, .allowed = draft->allowed};
        /* A part is needed with its other rewrites if those that are wanted apply to another. */
        OSC_TRY(osc_draft_make(o, own, p->part_count > 1 ? OSC_ALL_REWRITES : wanted, err));
        draft->applied |= own->applied;
        for (uint32_t r = 0; r < OSC_REWRITE_COUNT; r++)
            add_matching(o, &own->bundle.rewrites[r], &draft->bundle.rewrites[r]);
        if (!own->applied)
            *own = o->original;
    }
    return osc_arena_status(&p->workspace->arena, err);
}

static void add_check(const osc_optimizer *o, const osc_check_result *own, osc_check_result *all)
{
    osc_agreement *agreement = &all->agreement;
    agreement->max_abs_error = fmax(agreement->max_abs_error, own->agreement.max_abs_error);
    agreement->max_relative_error =
        fmax(agreement->max_relative_error, own->agreement.max_relative_error);
    if (own->agreement.difference && !agreement->difference) {
        agreement->verdict = own->agreement.verdict;
        agreement->difference = of_part(o, own->agreement.difference);
    }
    all->own_relative_error = fmax(all->own_relative_error, own->own_relative_error);
}

osc_status osc_pipeline_draft_check(osc_pipeline *p, osc_pipeline_draft *draft, osc_error *err)
{
    draft->check = (osc_check_result){.has_passed = true, .agreement.verdict = OSC_OUTPUTS_MATCH};
    for (size_t i = 0; i < p->part_count; i++) {
        osc_draft *own = &draft->parts[i];
        if (!own->applied)
            continue;
        OSC_TRY(osc_draft_check(&p->parts[i], own, err));
        if (!own->check.has_passed) {
            draft->check = own->check;
            draft->check.detail = of_part(&p->parts[i], own->check.detail);
            break;
        }
        add_check(&p->parts[i], &own->check, &draft->check);
    }
    return OSC_OK;
}

void osc_pipeline_draft_discard(const osc_pipeline *p, osc_pipeline_draft *draft)
{
    for (size_t i = 0; i < p->part_count; i++)
        osc_draft_discard(&p->parts[i], &draft->parts[i]);
}

osc_setup osc_pipeline_draft_files(const osc_pipeline *p, const osc_pipeline_draft *draft)
{
    osc_setup setup = p->timed.setup;
    setup.our_ops = setup.genai = NULL;
    for (size_t i = 0; i < p->part_count; i++) {
        const osc_draft *own = &draft->parts[i];
        setup.our_ops = own->setup.our_ops ? own->setup.our_ops : setup.our_ops;
        osc_setup_set_part(&setup, p->parts[i].part, own->file.path);
    }
    return setup;
}

int64_t osc_pipeline_draft_bytes(const osc_pipeline *p, const osc_pipeline_draft *draft)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < p->part_count; i++)
        bytes += osc_output_files_bytes(&p->parts[i].files, draft->parts[i].file);
    return bytes;
}

osc_setup osc_pipeline_draft_setup(const osc_pipeline *p, const osc_pipeline_draft *draft)
{
    osc_setup files = osc_pipeline_draft_files(p, draft), setup = p->timed.setup;
    if (!setup.genai)
        return files;
    setup.our_ops = osc_genai_takes_our_ops(p->result->folder, &setup) ? files.our_ops : NULL;
    /* genai loads only what lies in its folder. The staging folder has the drafts and the rest. */
    if (draft->applied) {
        setup.model = p->output.staging;
        setup.genai_decoder = draft->parts[0].file.path + strlen(p->output.staging) + 1;
    }
    return setup;
}
