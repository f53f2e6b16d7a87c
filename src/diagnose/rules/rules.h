/* Turns facts into ranked findings. */
#ifndef OSC_DIAGNOSE_RULES_RULES_H
#define OSC_DIAGNOSE_RULES_RULES_H

#include "diagnose/facts.h"
#include "diagnose/remedy.h"

#include <math.h>

typedef enum { OSC_NO_FINDING, OSC_INFO, OSC_MEDIUM, OSC_HIGH } osc_severity;

typedef struct osc_diagnosis osc_diagnosis;

/* The texts are those of `ortscope explain` and of docs/rules.md. */
typedef struct {
    const char *id;
    const char *summary;  /* what is wrong */
    const char *evidence; /* when it is raised, and from what */
    const char *stake;
    const char *advice;
    bool each_phase;  /* checked for every phase that is judged; otherwise for the first only */
    bool each_model;  /* checked for the first phase of each label */
    bool even_warmup; /* its evidence is in shapes, so a prefill that is only warm-up will do */
    bool is_offer;    /* of a gain where nothing is wrong, so it comes last and fails no gate */
    void (*check)(osc_diagnosis *c);
} osc_rule;

typedef struct {
    const osc_rule *rule;
    osc_severity severity;
    const char *phase, *session; /* or NULL */
    const char *message;
    const char *fix; /* a sentence, then any lines of code */
    osc_remedy remedy;
    osc_texts ops, nodes;      /* largest first */
    double at_stake_ns, share; /* of one run; NaN where it was not measured */
    double generation_share;   /* the same, of a whole generation; NaN if there was none */
    double program_share;      /* the same, of a program with several models; else NaN */
} osc_finding;

typedef OSC_ARRAY(osc_finding) osc_findings;

/* In the order in which they are checked. A step that one has explained is closed to later ones. */
extern const osc_rule *const osc_rules[];
extern const size_t osc_rule_count;

/* Most at stake first, in the whole generation or program if there was one. */
osc_findings osc_rank_findings(osc_arena *arena, osc_findings found);

/* The findings are ranked. `arena` remembers a failure. */
osc_findings osc_diagnose(osc_arena *arena, const osc_facts *facts);

/* Whether `high-memory` needs a trial without the arena. */
bool osc_arena_is_suspect(const osc_live *live);

/* Offers do not count. */
osc_severity osc_worst_severity(const osc_findings *findings);

#endif
