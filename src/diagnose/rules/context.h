/* What a rule works with. */
#ifndef OSC_DIAGNOSE_RULES_CONTEXT_H
#define OSC_DIAGNOSE_RULES_CONTEXT_H

#include "diagnose/rules/rules.h"

#include "base/units.h"
#include "diagnose/matcher.h"

struct osc_diagnosis {
    osc_arena *arena;
    const osc_facts *facts;
    const osc_live *live; /* NULL unless the model ran here */
    const osc_timeline *timeline;
    const osc_log *log;
    uint32_t label; /* of the phase's sessions, or OSC_NONE */
    const osc_steps *steps;
    const osc_attention_blocks *attention;
    const osc_search *search;
    const osc_capture_check *capture;
    const osc_rule *rule;
    bool *explained; /* for each step */
    osc_matcher *matcher;
    osc_findings *findings;
};

/* The steps that a finding is about. All zeros is none. */
typedef struct {
    OSC_ARRAY(const osc_step *) steps;
    bool *listed;
    double ns;           /* the part of their time in one run that is at stake */
    double calls, bytes; /* in one run */
    bool has_launches;   /* the time of one of them is only its launch, so none is at stake */
} osc_suspects;

/* Adds a step with `part` of its time, unless it is NULL, already listed or already explained. */
void osc_suspect(osc_diagnosis *c, osc_suspects *suspects, const osc_step *step, double part);

/* Whether the suspects' time is enough of a run to mention. Launches are judged by their number and
 * their bytes. */
bool osc_matters(const osc_diagnosis *c, const osc_suspects *suspects);

/* Judges whether a rewrite changes one of the suspects whose operator is among `ops`, or any of
 * them if that is NULL. This may read the whole model, so ask only for a finding that matters.
 * If the model has had the rewrite, and runs without our kernels, the remedy is that setting. */
osc_remedy osc_rewrite_remedy(osc_diagnosis *c, const char *rewrite, const osc_suspects *suspects,
                              const char *ops);

typedef struct {
    const osc_suspects *suspects; /* optional; it closes them to later rules */
    bool unmeasured;              /* their time is not what is at stake */
    double at_stake_ns;           /* if positive, in place of their time */
    const char *session;          /* the label, if it is not that of the phase */
    double run_ns;        /* if positive, the run that it is a share of, in place of the phase's */
    osc_severity least;   /* whatever the share */
    bool inherent;        /* in the model or the measurement, so never above info */
    osc_texts ops, nodes; /* named besides the suspects' */
    const char *message, *fix;
    osc_remedy remedy;
} osc_finding_draft;

/* Makes a rewrite the draft's remedy, with `lead` before its command, if it is known to apply to
 * the draft's suspects. */
void osc_prefer_rewrite(osc_diagnosis *c, const char *rewrite, const char *lead,
                        osc_finding_draft *draft);

void osc_raise(osc_diagnosis *c, const osc_finding_draft *draft);

/* Whether an earlier rule has raised a finding of at least this severity that bears on this model.
 */
bool osc_was_raised(const osc_diagnosis *c, const char *id, osc_severity least);

#define osc_say(c, ...) osc_arena_printf((c)->arena, __VA_ARGS__)

/* "Conv", "Erf and Round", "Erf, Round, Sign and 2 more". */
const char *osc_say_list(osc_diagnosis *c, const osc_texts *words);
const char *osc_say_ops(osc_diagnosis *c, const osc_suspects *suspects);

/* Adds `word` unless it is there. */
void osc_name_once(osc_diagnosis *c, osc_texts *words, const char *word);

/* Text, and the model's path, as Python strings. */
const char *osc_say_quoted(osc_diagnosis *c, const char *raw);
const char *osc_say_model(osc_diagnosis *c);

/* The model's path as a word of a shell command. */
const char *osc_say_operand(osc_diagnosis *c);

/* The flags that repeat the conditions of this measurement, but for `varied`, which may be NULL. */
const char *osc_say_conditions(osc_diagnosis *c, const char *varied);

/* For a rewrite's remedy: the command that applies it, and a sentence on why it does not apply. */
const char *osc_say_optimize(osc_diagnosis *c, const osc_remedy *remedy);
const char *osc_say_obstacle(osc_diagnosis *c, const osc_remedy *remedy);

/* The command that optimizes the model with these flags, each of which follows a space. */
const char *osc_say_optimize_with(osc_diagnosis *c, const char *flags);

/* For weights that are prepacked many times over: a sentence on the copies, and their remedy. */
const char *osc_say_repeated_copies(osc_diagnosis *c);
void osc_advise_no_prepacking(osc_diagnosis *c, const char *goal, osc_finding_draft *draft);

/* Both make `quantize` the draft's remedy, with `lead` before its command. The second is for a
 * model that is quantized already, so its command is for the float one. */
void osc_advise_quantizing(osc_diagnosis *c, const char *lead, osc_finding_draft *draft);
void osc_advise_quantizing_again(osc_diagnosis *c, const char *lead, bool allows_more_loss,
                                 osc_finding_draft *draft);

/* Makes `fp32-to-fp16` the draft's remedy, with `lead` before its command. */
void osc_advise_fp16(osc_diagnosis *c, const char *lead, osc_finding_draft *draft);

/* The flags of a limit on quality that suits the model, each of which follows a space. */
const char *osc_say_quality_flags(osc_diagnosis *c, bool allows_more_loss);

/* Python that creates `session` on a provider, as Python spells it, from `options`. The provider
 * gets the options that it was measured with, and those of `more`, as KEY=VALUE, which ends with
 * NULL. If those replay a CUDA graph, it also defines `run(inputs)`. */
const char *osc_say_session(osc_diagnosis *c, const char *provider, const char *const *more);

/* "a run took 1 ms in place of 2 ms, with the same outputs". */
const char *osc_say_trial(osc_diagnosis *c, const osc_device_trial *trial);

/* The fix of a rewrite's remedy: `lead`, a colon and the command. If the rewrite does not apply,
 * the sentence `by_hand` and the obstacle. If only our kernels are missing, how to load them. */
const char *osc_say_rewrite_fix(osc_diagnosis *c, const osc_remedy *remedy, const char *lead,
                                const char *by_hand);

static inline bool osc_is_explained(const osc_diagnosis *c, const osc_step *step)
{
    return c->explained[step - c->steps->steps];
}

#endif
