/* WebGPU shaders that keep being compiled. Blame goes by key: from ORT 1.31 the wait is
 * charged to a later node. */
#include "rules/case.h"

/* A healthy decoder compiles in its prefill and in its first two steps, and Softmax once for each
 * of three vector widths. */
enum { SETTLING_RUNS = 3, LEAST_ARRIVALS = 4, LEAST_LOGGED_STEPS = 6 };

/* The new keys of one node, or in a log of one program. */
typedef struct {
    const char *node, *op;
    osc_texts keys;
    size_t late_arrivals, last_arrival; /* runs or dispatches after settling; the last, from 1 */
} history;

typedef struct {
    osc_intern names;
    OSC_ARRAY(history) at;
} histories;

static history *history_of(osc_case *c, histories *all, osc_str name)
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

/* Such as "DFT[<7, then 9>|1|2|0|0]", from the last two keys of one program. */
static const char *changing_part(osc_case *c, const osc_texts *keys)
{
    static const char separators[] = "[]|:;,";
    const char *last = keys->at[keys->len - 1], *before = keys->at[keys->len - 2];
    for (size_t i = 0; i + 1 < keys->len; i++)
        if (osc_str_equal(program_of(keys->at[i]), program_of(last)))
            before = keys->at[i];
    size_t start = 0;
    for (size_t i = 0; last[i] && last[i] == before[i]; i++)
        start = strchr(separators, last[i]) ? i + 1 : start;
    int old_len = (int)strcspn(before + start, separators),
        len = (int)strcspn(last + start, separators);
    return osc_say(c, "%.*s<%.*s, then %.*s>%s", (int)start, last, old_len, before + start, len,
                   last + start, last + start + len);
}

static void report(osc_case *c, const history *h, const char *how_often)
{
    osc_draft draft = {.least = OSC_MEDIUM};
    osc_texts programs = {0};
    for (size_t i = 0; i < h->keys.len; i++)
        osc_name_once(c, &programs, osc_str_copy(c->arena, program_of(h->keys.at[i])));
    osc_name_once(c, &draft.ops, *h->op ? h->op : programs.len ? programs.at[0] : "");
    osc_name_once(c, &draft.nodes, h->node);
    draft.message =
        osc_say(c, "%s%s needs a new shader %s, for %s. The part of its cache key that changes: %s",
                *h->node ? osc_say(c, "Node %s ", h->node) : "A node",
                *h->op ? osc_say(c, "(%s)", h->op) : "", how_often, osc_say_list(c, &programs),
                changing_part(c, &h->keys));
    draft.fix = osc_say(c,
                        "That part is a size which should be a uniform: try a newer ONNX Runtime, "
                        "pad the growing axis to a few fixed sizes, or keep the node on the CPU:\n"
                        "providers=[(\"WebGpuExecutionProvider\", {\"forceCpuNodeNames\": %s})]",
                        osc_say_quoted(c, *h->node ? h->node : "NODE_NAME"));
    osc_raise(c, &draft);
}

static bool check_trace(osc_case *c)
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
            const osc_subject *kernel = osc_trace_subject(trace, *walk.at);
            uint32_t who[] = {place, kernel->op};
            history *h = history_of(c, &all, OSC_KEY(who));
            if (!h || !OSC_PUSH(c->arena, h->keys, osc_trace_text(trace, key)))
                return true;
            h->node = place == OSC_NONE ? "" : osc_place_name(t, place);
            h->op = osc_trace_text(trace, kernel->op);
            h->late_arrivals += r >= SETTLING_RUNS && h->last_arrival != r + 1;
            h->last_arrival = r + 1;
        }
    }
    for (size_t i = 0; i < all.at.len; i++) {
        const history *h = &all.at.at[i];
        if (h->late_arrivals >= LEAST_ARRIVALS && h->last_arrival * 4 > t->runs.len * 3)
            report(c, h,
                   osc_say(c, "in %zu of the %zu runs after warm-up", h->late_arrivals,
                           t->runs.len - SETTLING_RUNS));
    }
    return all.at.len > 0;
}

/* A log marks no runs. Its last program is taken to end one, and its second half to be steady. */
static void check_log(osc_case *c)
{
    const osc_ids *dispatches = &c->log->dispatches;
    const osc_intern *keys = &c->log->shader_keys;
    histories all = {.names.arena = c->arena};
    size_t steps = 0, known = 0;
    for (size_t i = 0; i < dispatches->len; i++) {
        const char *key = osc_intern_text(keys, dispatches->at[i]);
        steps +=
            osc_str_equal(program_of(key),
                          program_of(osc_intern_text(keys, dispatches->at[dispatches->len - 1])));
        if (dispatches->at[i] < known)
            continue;
        known++;
        history *h = history_of(c, &all, program_of(key));
        if (!h || !OSC_PUSH(c->arena, h->keys, key))
            return;
        h->late_arrivals += 2 * i >= dispatches->len;
    }
    const history *worst = NULL;
    for (size_t i = 0; i < all.at.len; i++)
        worst = !worst || all.at.at[i].late_arrivals > worst->late_arrivals ? &all.at.at[i] : worst;
    if (worst && worst->late_arrivals >= LEAST_ARRIVALS && steps >= LEAST_LOGGED_STEPS &&
        dispatches->len >= 3 * known)
        report(c, worst,
               osc_say(c, "%zu times in the second half of the log", worst->late_arrivals));
}

static void check(osc_case *c)
{
    if (!check_trace(c))
        check_log(c);
}

const osc_rule osc_rule_shader_recompile = {
    .id = "shader-recompile",
    .summary = "WebGPU keeps compiling new shaders after warm-up.",
    .evidence =
        "One node gets a cache key that was not seen before in at least four runs after the third, "
        "and still does in the last quarter of the trace. A log of dispatches shows the same for a "
        "program, but names no node. A new key is an upper bound on the driver's work.",
    .stake = "Not measured, since a trace charges the wait to other nodes. It is at least medium.",
    .advice = "Update ONNX Runtime, pad the growing axis to a few fixed sizes, or keep the node on "
              "the CPU.",
    .check = check,
};
