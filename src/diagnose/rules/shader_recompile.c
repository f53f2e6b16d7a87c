/* WebGPU shaders that keep being compiled. Blame goes by key: from ORT 1.31 the wait is
 * charged to a later node. */
#include "diagnose/rules/context.h"

#include <stdlib.h>

/* A healthy Softmax compiles once for each of three vector widths. */
enum { LEAST_ARRIVALS = 4, LEAST_LOGGED_STEPS = 6 };

static const char update_web[] =
    "Pad the growing axis to a few fixed sizes, or try a newer onnxruntime-web (1.19 compiles "
    "AttentionProbsSoftmax for every token, and 1.20 does not):\n"
    "npm install onnxruntime-web@latest";

/* The new keys of one node, or in a log of one program. */
typedef struct {
    const char *node, *op;
    const char *session; /* or NULL */
    osc_texts keys;
    size_t late_arrivals, last_arrival; /* runs or dispatches after settling; the last, from 1 */
} history;

typedef struct {
    osc_intern names;
    OSC_ARRAY(history) at;
} histories;

static history *history_of(osc_diagnosis *c, histories *all, osc_str name)
{
    uint32_t id = osc_intern_add(&all->names, name);
    if (id == all->at.len)
        OSC_PUSH(c->arena, all->at, (history){.node = "", .op = ""});
    return id < all->at.len ? &all->at.at[id] : NULL;
}

static osc_str program_of(const char *key)
{
    return (osc_str){key, strcspn(key, "[:")};
}

/* The nth of the fields between a key's separators. `at` is NULL if it has fewer. */
static osc_str field_of(const char *key, size_t n)
{
    static const char separators[] = "[]|:;,";
    for (; n; n--, key++)
        if (!*(key += strcspn(key, separators)))
            return (osc_str){0};
    return (osc_str){key, strcspn(key, separators)};
}

/* Such as "DFT[<7, then 9>|1|2|0|0]": the field with the most values in the last keys of one
 * program. A vector width changes as often as the length does, but has only three. */
static const char *changing_part(osc_diagnosis *c, const osc_texts *keys)
{
    enum { MOST_KEYS = 16, MOST_FIELDS = 256 };
    const char *last = keys->at[keys->len - 1];
    osc_str now = {last, 0}, before = now, field;
    size_t most = 0;
    for (size_t n = 0; n < MOST_FIELDS && (field = field_of(last, n)).at; n++) {
        osc_intern values = {.arena = c->arena};
        for (size_t i = keys->len; i-- > 0 && i + MOST_KEYS >= keys->len;) {
            osc_str value = field_of(keys->at[i], n);
            if (value.at && osc_str_equal(program_of(keys->at[i]), program_of(last)))
                osc_intern_add(&values, value);
        }
        if (values.keys.len > OSC_MAX(most, 1)) {
            most = values.keys.len;
            now = field;
            before = values.keys.at[1];
        }
    }
    if (!most)
        return last;
    return osc_say(c, "%.*s<%.*s, then %.*s>%s", (int)(now.at - last), last, (int)before.len,
                   before.at, (int)now.len, now.at, now.at + now.len);
}

static void report(osc_diagnosis *c, const history *h, const char *how_often, bool in_jsep)
{
    osc_finding_draft draft = {.least = OSC_MEDIUM};
    osc_texts programs = {0};
    for (size_t i = 0; i < h->keys.len; i++)
        osc_name_once(c, &programs, osc_str_copy(c->arena, program_of(h->keys.at[i])));
    osc_name_once(c, &draft.ops, *h->op ? h->op : programs.len ? programs.at[0] : "");
    osc_name_once(c, &draft.nodes, h->node);
    draft.session = h->session;
    draft.message =
        osc_say(c, "%s%s needs a new shader %s, for %s. The part of its cache key that changes: %s",
                *h->node ? osc_say(c, "Node %s ", h->node) : "A node",
                *h->op ? osc_say(c, "(%s)", h->op) : "", how_often, osc_say_list(c, &programs),
                changing_part(c, &h->keys));
    draft.remedy = osc_manual_remedy("pad-inputs");
    draft.fix = osc_say(c,
                        "That part is a size which should be a uniform: try a newer ONNX Runtime, "
                        "pad the growing axis to a few fixed sizes, or keep the node on the CPU:\n"
                        "providers=[(\"WebGpuExecutionProvider\", {\"forceCpuNodeNames\": %s})]",
                        osc_say_quoted(c, *h->node ? h->node : "NODE_NAME"));
    if (in_jsep) {
        osc_name_once(c, &draft.ops, programs.len ? programs.at[0] : "");
        draft.fix = update_web;
    }
    osc_raise(c, &draft);
}

static bool check_trace(osc_diagnosis *c)
{
    const osc_timeline *t = c->timeline;
    const osc_trace *trace = t->trace;
    histories all = {.names.arena = c->arena};
    bool *seen = OSC_NEW(c->arena, bool, trace->names.keys.len);
    for (size_t r = 0; seen && r < t->runs.len; r++) {
        for (osc_walk walk = osc_walk_devices(t, &t->runs.at[r]); walk.at < walk.end; walk.at++) {
            uint32_t key = osc_trace_site(trace, *walk.at)->shader_key,
                     place = t->calls[*walk.at].place;
            if (key == OSC_NONE || seen[key])
                continue;
            seen[key] = true;
            const osc_event_subject *kernel = osc_trace_subject(trace, *walk.at);
            uint32_t who[] = {place, kernel->op};
            history *h = history_of(c, &all, OSC_KEY(who));
            if (!h || !OSC_PUSH(c->arena, h->keys, osc_trace_text(trace, key)))
                return true;
            h->node = place == OSC_NONE ? "" : osc_place_name(t, place);
            h->op = osc_trace_text(trace, kernel->op);
            h->session = osc_run_label(t, &t->runs.at[r]);
            h->late_arrivals += r >= OSC_SETTLING_RUNS && h->last_arrival != r + 1;
            h->last_arrival = r + 1;
        }
    }
    for (size_t i = 0; i < all.at.len; i++) {
        const history *h = &all.at.at[i];
        if (h->late_arrivals >= LEAST_ARRIVALS && h->last_arrival * 4 > t->runs.len * 3)
            report(c, h,
                   osc_say(c, "in %zu of the %zu runs after warm-up", h->late_arrivals,
                           t->runs.len - OSC_SETTLING_RUNS),
                   false);
    }
    return all.at.len > 0;
}

/* A capture counts the pipelines that were made, but knows no node. One program serves many, and
 * each may bring a variant now and then, so they must also come in a tenth of the runs. */
static bool keeps_compiling(const osc_shader_program *program)
{
    return program->late_runs >= LEAST_ARRIVALS && program->late_runs * 10 >= program->runs &&
           program->last_run * 4 > program->runs * 3;
}

static void check_capture(osc_diagnosis *c)
{
    const osc_trace *trace = c->timeline->trace;
    const osc_programs *programs = &c->facts->programs;
    bool *reported = OSC_NEW(c->arena, bool, trace->sessions.len);
    for (size_t i = 0; reported && i < programs->all.len; i++) {
        const osc_shader_program *worst = &programs->all.at[i];
        if (reported[worst->session] || !keeps_compiling(worst))
            continue;
        reported[worst->session] = true;
        osc_finding_draft draft = {
            .least = OSC_MEDIUM,
            .session = osc_trace_label(trace, trace->sessions.at[worst->session].label),
            .remedy = osc_manual_remedy("pad-inputs"),
            .fix = update_web};
        for (const osc_shader_program *each = worst; each < programs->all.at + programs->all.len;
             each++)
            if (each->session == worst->session && keeps_compiling(each))
                OSC_PUSH(c->arena, draft.ops, each->name);
        osc_texts others = {draft.ops.at + (draft.ops.len > 0), OSC_MAX(draft.ops.len, 1) - 1, 0};
        draft.message = osc_say(
            c, "%s is compiled again in %zu of the %zu runs after warm-up: %s pipelines in all.%s",
            worst->name, worst->late_runs, worst->runs - OSC_SETTLING_RUNS,
            osc_show_count(worst->pipelines).text,
            others.len ? osc_say(c, " The same goes for %s.", osc_say_list(c, &others)) : "");
        osc_raise(c, &draft);
    }
}

/* Adds a key to the history of its program. */
static history *add_logged_key(osc_diagnosis *c, histories *all, uint32_t id)
{
    const char *key = osc_intern_text(&c->log->shader_keys, id);
    history *h = history_of(c, all, program_of(key));
    if (!h || !OSC_PUSH(c->arena, h->keys, key))
        return NULL;
    h->node = c->log->key_owners.at[id].node;
    h->op = c->log->key_owners.at[id].op;
    return h;
}

static uint64_t last_number(const char *key)
{
    const char *at = key + strlen(key);
    while (at > key && osc_is_digit(at[-1]))
        at--;
    return strtoull(at, NULL, 10);
}

/* Compilations alone could all be those of one first run, unless a length in them counts up. */
static void check_compilations(osc_diagnosis *c)
{
    histories all = {.names.arena = c->arena};
    for (uint32_t id = 0; id < c->log->key_owners.len; id++)
        add_logged_key(c, &all, id);
    for (size_t i = 0; i < all.at.len; i++) {
        const osc_texts *keys = &all.at.at[i].keys;
        size_t rises = 0;
        for (size_t k = 1, streak = 0; k < keys->len; k++) {
            streak = last_number(keys->at[k]) == last_number(keys->at[k - 1]) + 1 ? streak + 1 : 0;
            rises = OSC_MAX(rises, streak);
        }
        if (rises >= LEAST_LOGGED_STEPS)
            report(c, &all.at.at[i], osc_say(c, "for each of %zu lengths in a row", rises + 1),
                   true);
    }
}

/* A log marks no runs. Its last program is taken to end one, and its second half to be steady. */
static void check_log(osc_diagnosis *c)
{
    const osc_ids *dispatches = &c->log->dispatches;
    const osc_intern *keys = &c->log->shader_keys;
    histories all = {.names.arena = c->arena};
    bool *seen = OSC_NEW(c->arena, bool, keys->keys.len);
    size_t steps = 0, known = 0;
    for (size_t i = 0; i < dispatches->len; i++) {
        const char *key = osc_intern_text(keys, dispatches->at[i]);
        steps +=
            osc_str_equal(program_of(key),
                          program_of(osc_intern_text(keys, dispatches->at[dispatches->len - 1])));
        if (!seen || seen[dispatches->at[i]])
            continue;
        seen[dispatches->at[i]] = true;
        known++;
        history *h = add_logged_key(c, &all, dispatches->at[i]);
        if (!h)
            return;
        h->late_arrivals += 2 * i >= dispatches->len;
    }
    const history *worst = NULL;
    for (size_t i = 0; i < all.at.len; i++)
        worst = !worst || all.at.at[i].late_arrivals > worst->late_arrivals ? &all.at.at[i] : worst;
    if (worst && worst->late_arrivals >= LEAST_ARRIVALS && steps >= LEAST_LOGGED_STEPS &&
        dispatches->len >= 3 * known)
        report(c, worst,
               osc_say(c, "%zu times in the second half of the log", worst->late_arrivals),
               c->log->of_jsep);
}

static void check(osc_diagnosis *c)
{
    check_capture(c);
    if (osc_was_raised(c, c->rule->id, OSC_INFO) || check_trace(c))
        return;
    if (c->log->dispatches.len)
        check_log(c);
    else
        check_compilations(c);
}

const osc_rule osc_rule_shader_recompile = {
    .id = "shader-recompile",
    .summary = "WebGPU keeps compiling new shaders after warm-up.",
    .evidence =
        "In a trace, one node gets a new shader cache key in at least four runs after the third, "
        "and still gets one in the last quarter of the trace. A new key may or may not make the "
        "driver compile. A log of dispatches can show the same for a WebGPU program. A browser "
        "capture counts the pipelines that each program really created, and these must also appear "
        "in a tenth of the runs. If a console log lists only compilations, a program's key must "
        "end in a number that rises by one six times in a row.",
    .stake = "Not measured, since a trace charges the wait to other nodes. The severity is at "
             "least medium.",
    .advice = "Update ONNX Runtime, pad the growing axis to a few fixed sizes, or keep the node on "
              "the CPU.",
    .check = check,
};
