/* Each place is first tied to source nodes by the names that survive optimization: its own, its
 * outputs', or a tensor's inside its name. The source nodes left over then go to the fused node
 * that they feed, or that feeds them; what remains was folded away. */
#include "diagnose/join.h"

#include "os/file.h"

#include <stdlib.h>

typedef struct {
    const osc_model *model;
    osc_intern nodes, values; /* by name */
    osc_ids first_node, first_value;
    uint32_t *namesake; /* the next node with the same name, in another graph */
    uint32_t *branch;   /* for each place inside an If, the graph that it seems to be in */
} directory;

typedef struct {
    osc_arena *arena;
    const osc_timeline *t;
    osc_join *join;
    directory source, optimized;
    uint32_t *owner;  /* for each source node, its place */
    uint32_t *taken;  /* for each optimized node, its place */
    bool *constant;   /* for each source value, whether weights alone decide it */
    osc_ids numbered; /* the main graph's source nodes as ORT numbers them */
    osc_intern unnamed_ops;
    osc_ids next_unnamed;
} joiner;

static void index_model(osc_arena *arena, const osc_model *model, directory *d)
{
    *d = (directory){.model = model, .nodes.arena = arena, .values.arena = arena};
    if (!model || !(d->namesake = osc_arena_links(arena, model->nodes.len)))
        return;
    for (uint32_t n = (uint32_t)model->nodes.len; n-- > 0;) {
        uint32_t id = osc_intern_add(&d->nodes, osc_str_of(model->nodes.at[n].name));
        if (id == d->first_node.len)
            OSC_PUSH(arena, d->first_node, OSC_NONE);
        if (id >= d->first_node.len)
            return;
        d->namesake[n] = d->first_node.at[id];
        d->first_node.at[id] = n;
    }
    for (uint32_t v = 0; v < model->values.len; v++)
        if (osc_intern_add(&d->values, osc_str_of(model->values.at[v].name)) == d->first_value.len)
            OSC_PUSH(arena, d->first_value, v);
}

static uint32_t first_named(const directory *d, osc_str name)
{
    uint32_t id = name.len ? osc_intern_find(&d->nodes, name) : OSC_NONE;
    return id < d->first_node.len ? d->first_node.at[id] : OSC_NONE;
}

/* For each place inside an If, a number that it shares with those that first ran in the same run
 * and the same If. Such places are of one branch. */
static uint32_t *group_by_branch(osc_arena *arena, const osc_timeline *t)
{
    uint32_t *groups = osc_arena_links(arena, t->places.len);
    osc_intern keys = {.arena = arena};
    bool has_if = false;
    for (uint32_t p = 0; p < t->places.len; p++)
        has_if |= osc_same(osc_place_op(t, p), "If");
    for (uint32_t r = 0; groups && has_if && r < t->runs.len; r++) {
        for (osc_walk walk = osc_walk_nodes(t, &t->runs.at[r]); walk.at < walk.end; walk.at++) {
            uint32_t place = t->calls[*walk.at].place, parent = t->places.at[place].parent;
            uint32_t key[] = {r, parent};
            if (groups[place] == OSC_NONE && parent != OSC_NONE &&
                osc_same(osc_place_op(t, parent), "If"))
                groups[place] = osc_intern_add(&keys, OSC_KEY(key));
        }
    }
    return groups;
}

/* The branches of a merged decoder name their nodes alike. A group is taken to be of the graph that
 * has most of its names, and of the smaller of two that have as many. */
static void choose_branches(osc_arena *arena, const osc_timeline *t, const uint32_t *groups,
                            directory *d)
{
    typedef struct {
        uint32_t graph, votes;
    } choice;
    choice *best = OSC_NEW(arena, choice, t->places.len);
    osc_intern pairs = {.arena = arena};
    osc_ids votes = {0};
    if (!groups || !best || !(d->branch = osc_arena_links(arena, t->places.len)))
        return;
    for (uint32_t p = 0; d->namesake && p < t->places.len; p++) {
        uint32_t n = first_named(d, osc_str_of(osc_place_name(t, p)));
        for (; groups[p] != OSC_NONE && n != OSC_NONE; n = d->namesake[n]) {
            uint32_t graph = d->model->nodes.at[n].graph, key[] = {groups[p], graph};
            uint32_t id = osc_intern_add(&pairs, OSC_KEY(key));
            if (id == OSC_NONE || (id == votes.len && !OSC_PUSH(arena, votes, 0)))
                return;
            choice *chosen = &best[groups[p]];
            const osc_graph *graphs = d->model->graphs.at;
            bool is_smaller = graphs[graph].node_count < graphs[chosen->graph].node_count;
            if (++votes.at[id] > chosen->votes || (votes.at[id] == chosen->votes && is_smaller))
                *chosen = (choice){graph, votes.at[id]};
        }
    }
    for (uint32_t p = 0; p < t->places.len; p++)
        if (groups[p] != OSC_NONE && best[groups[p]].votes)
            d->branch[p] = best[groups[p]].graph;
}

/* A node of this name for a place. What counts is, in this order, that it lies in a graph of
 * `owner`, that this is the place's branch, and that no place has taken it. */
static uint32_t node_named(const directory *d, osc_str name, uint32_t place, uint32_t owner,
                           const uint32_t *taken)
{
    uint32_t found = OSC_NONE;
    int best = -1;
    for (uint32_t n = first_named(d, name); n != OSC_NONE; n = d->namesake[n]) {
        uint32_t graph = d->model->nodes.at[n].graph;
        int fit = d->model->graphs.at[graph].owner == owner
                      ? 1 + 2 * (graph == d->branch[place]) + (taken[n] == OSC_NONE)
                      : 0;
        found = fit > best ? n : found;
        best = OSC_MAX(best, fit);
    }
    return found;
}

static uint32_t producer_named(const directory *d, osc_str name)
{
    uint32_t id = osc_intern_find(&d->values, name);
    return id < d->first_value.len ? d->model->values.at[d->first_value.at[id]].producer : OSC_NONE;
}

/* The number in <operator>_<number>, which is how ORT shows an unnamed node, or OSC_NONE. */
static uint32_t unnamed_number(const char *name, const char *op)
{
    const char *digits = name + strlen(op) + 1;
    bool fits = osc_starts(name, op) && digits[-1] == '_' && *digits &&
                !digits[strspn(digits, "0123456789")];
    return fits ? (uint32_t)strtoull(digits, NULL, 10) : OSC_NONE;
}

/* ORT saves its graph in the order in which it runs it. */
static uint32_t next_unnamed(joiner *j, const char *op, uint32_t owner)
{
    const osc_model *model = j->optimized.model;
    uint32_t id =
        osc_intern_add(&j->unnamed_ops, osc_str_of(osc_arena_printf(j->arena, "%u %s", owner, op)));
    if (id == j->next_unnamed.len)
        OSC_PUSH(j->arena, j->next_unnamed, 0);
    for (uint32_t *n = id < j->next_unnamed.len ? &j->next_unnamed.at[id] : NULL;
         n && *n < model->nodes.len; ++*n) {
        const osc_node *node = &model->nodes.at[*n];
        if (!*node->name && osc_same(node->op, op) && model->graphs.at[node->graph].owner == owner)
            return (*n)++;
    }
    return OSC_NONE;
}

static void find_ran(joiner *j, uint32_t place)
{
    const osc_model *model = j->optimized.model;
    const char *name = osc_place_name(j->t, place), *op = osc_place_op(j->t, place);
    uint32_t parent = j->t->places.at[place].parent;
    const osc_node *around = parent == OSC_NONE ? NULL : j->join->links[parent].ran;
    uint32_t owner = around ? osc_node_index(model, around) : OSC_NONE;
    uint32_t n = node_named(&j->optimized, osc_str_of(name), place, owner, j->taken);
    if (n == OSC_NONE && unnamed_number(name, op) != OSC_NONE)
        n = next_unnamed(j, op, owner);
    if (n != OSC_NONE && osc_same(model->nodes.at[n].op, op)) {
        j->taken[n] = place;
        j->join->links[place].ran = &model->nodes.at[n];
    }
}

/* One step from a fused node's name towards that of the node it was made from. */
static bool shorten(osc_str *name)
{
    const char *token = osc_str_find(*name, OSC_STR("_token_"));
    const char *slash =
        name->len > 1 ? osc_str_find_last((osc_str){name->at, name->len - 1}, '/') : NULL;
    if (token)
        name->len = (size_t)(token - name->at);
    else if (osc_str_ends(*name, OSC_STR("_nchwc")))
        name->len -= 6;
    else if (slash && (osc_str_ends(*name, OSC_STR("/")) || osc_str_ends(*name, OSC_STR("Fusion"))))
        name->len = (size_t)(slash - name->at);
    else if (osc_str_starts(*name, OSC_STR("fused ")))
        *name = (osc_str){name->at + 6, name->len - 6};
    else
        return false;
    return true;
}

static uint32_t source_by_name(const joiner *j, uint32_t place)
{
    const char *full = osc_place_name(j->t, place), *op = osc_place_op(j->t, place);
    uint32_t parent = j->t->places.at[place].parent;
    uint32_t owner = parent == OSC_NONE ? OSC_NONE : j->join->links[parent].primary;
    osc_str name = osc_str_of(full);
    do {
        uint32_t n = osc_ends(full, "_nchwc") && name.len < strlen(full)
                         ? producer_named(&j->source, name)
                         : node_named(&j->source, name, place, owner, j->owner);
        /* "Transpose_token_3" is ORT's own, and only by chance begins like a user's "Transpose". */
        if (n != OSC_NONE && !(name.len < strlen(full) && osc_str_equal(name, osc_str_of(op))))
            return n;
    } while (shorten(&name));
    uint32_t number = parent == OSC_NONE ? unnamed_number(full, op) : OSC_NONE;
    const osc_node *node =
        number < j->numbered.len ? &j->source.model->nodes.at[j->numbered.at[number]] : NULL;
    return node && !*node->name && osc_same(node->op, op) ? j->numbered.at[number] : OSC_NONE;
}

static bool is_plumbing(const char *op)
{
    return osc_among(
        op, "ReorderInput ReorderOutput MemcpyToHost MemcpyFromHost Cast Transpose Reshape");
}

static void claim(joiner *j, uint32_t node, uint32_t place)
{
    if (node != OSC_NONE && j->owner[node] == OSC_NONE)
        j->owner[node] = place;
}

/* An inserted node often inherits the name of the tensor that the node before it used to make. */
static uint32_t past_inserted(const joiner *j, uint32_t place)
{
    for (int step = 0;
         step < 4 && place != OSC_NONE && j->join->links[place].origin == OSC_ORIGIN_INSERTED;
         step++) {
        const osc_node *ran = j->join->links[place].ran;
        const osc_node *before =
            ran ? osc_value_producer(j->optimized.model, osc_node_input(ran, 0)) : NULL;
        place = before ? j->taken[before - j->optimized.model->nodes.at] : OSC_NONE;
    }
    return place;
}

static void seed(joiner *j, uint32_t place)
{
    osc_link *link = &j->join->links[place];
    const char *op = osc_place_op(j->t, place), *name = osc_place_name(j->t, place);
    const osc_model *source = j->source.model;
    uint32_t named = source ? source_by_name(j, place) : OSC_NONE;
    if (named == OSC_NONE && source && link->ran && !*link->ran->name && link->ran->output_count &&
        link->ran->outputs[0] != OSC_NONE)
        named = producer_named(
            &j->source, osc_str_of(j->optimized.model->values.at[link->ran->outputs[0]].name));
    bool same_op = named != OSC_NONE && osc_same(source->nodes.at[named].op, op);
    if (is_plumbing(op) && !same_op)
        link->origin = source || osc_starts(op, "Reorder") || osc_starts(op, "Memcpy") ||
                               osc_starts(name, "Inserted")
                           ? OSC_ORIGIN_INSERTED
                           : OSC_ORIGIN_UNKNOWN;
    if (named == OSC_NONE || link->origin == OSC_ORIGIN_INSERTED)
        return;
    claim(j, named, place);
    link->primary = named;
    link->origin = same_op && !osc_ends(name, "_nchwc") && !osc_ends(name, "/") ? OSC_ORIGIN_KEPT
                                                                                : OSC_ORIGIN_FUSED;
}

static void seed_by_outputs(joiner *j, uint32_t place)
{
    const osc_node *ran = j->join->links[place].ran;
    uint32_t maker = past_inserted(j, place);
    for (uint32_t i = 0; ran && maker != OSC_NONE && i < ran->output_count; i++) {
        if (ran->outputs[i] == OSC_NONE)
            continue;
        uint32_t n = producer_named(
            &j->source, osc_str_of(j->optimized.model->values.at[ran->outputs[i]].name));
        if (n == OSC_NONE || j->owner[n] != OSC_NONE ||
            osc_among(j->source.model->nodes.at[n].op, "Identity Dropout"))
            continue;
        j->owner[n] = maker;
        j->join->links[maker].origin = OSC_ORIGIN_FUSED;
    }
}

static bool is_heavy(const char *op)
{
    return osc_mentions(op, "Conv MatMul Gemm Pool");
}

static bool is_fused(const joiner *j, uint32_t place)
{
    return place != OSC_NONE && j->join->links[place].origin == OSC_ORIGIN_FUSED;
}

/* A leftover node joins the fused node that it feeds, unless its result still exists. Above a Conv
 * or a MatMul only conversions are absorbed, except by a fused attention. */
static void absorb_upstream(joiner *j, uint32_t n)
{
    const osc_model *model = j->source.model;
    const osc_node *node = &model->nodes.at[n];
    if (osc_node_output(node, 0) == OSC_NONE ||
        (j->constant[node->outputs[0]] && !osc_same(node->op, "DequantizeLinear")))
        return;
    const osc_value *value = &model->values.at[node->outputs[0]];
    if (osc_intern_find(&j->optimized.values, osc_str_of(value->name)) != OSC_NONE)
        return;
    for (uint32_t c = 0; c < value->consumer_count; c++) {
        const osc_node *user = &model->nodes.at[value->consumers[c]];
        uint32_t place = j->owner[value->consumers[c]];
        if (!is_fused(j, place) || osc_among(node->op, "Shape Constant Identity Dropout") ||
            (user->inputs[0] != node->outputs[0] && osc_among(user->op, "Reshape Expand")))
            continue;
        const char *op = osc_place_op(j->t, place);
        bool above = is_heavy(user->op) || osc_same(user->op, "DequantizeLinear");
        bool converts =
            osc_among(node->op, "DequantizeLinear DynamicQuantizeLinear Pad") ||
            (osc_among(op, "FusedMatMul Gemm") && osc_among(node->op, "Transpose Mul Div"));
        if (osc_same(node->op, "Transpose") && !osc_mentions(op, "MatMul Gemm Attention"))
            continue;
        if (strstr(op, "Attention") || (above ? converts : !is_heavy(node->op) || is_heavy(op)))
            claim(j, n, place);
    }
}

/* A sum is fused into whichever of its two producers runs later. */
static void absorb_downstream(joiner *j, uint32_t n)
{
    const osc_model *model = j->source.model;
    const osc_node *node = &model->nodes.at[n];
    if (!osc_among(node->op, "Add Sum Mul Div Relu LeakyRelu Clip Sigmoid HardSigmoid Tanh Cast "
                             "BatchNormalization QuantizeLinear"))
        return;
    uint32_t latest = OSC_NONE;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const osc_node *producer = osc_value_producer(model, node->inputs[i]);
        uint32_t place = producer ? j->owner[producer - model->nodes.at] : OSC_NONE;
        if (place != OSC_NONE && (latest == OSC_NONE || place > latest))
            latest = place;
    }
    bool may = latest != OSC_NONE && (is_fused(j, latest) || is_heavy(osc_place_op(j->t, latest)) ||
                                      osc_same(osc_place_op(j->t, latest), "Gemm"));
    if (may && !osc_same(osc_place_op(j->t, latest), "MatMul")) {
        j->owner[n] = latest;
        j->join->links[latest].origin = OSC_ORIGIN_FUSED;
    }
}

static void mark_constants(joiner *j)
{
    const osc_model *model = j->source.model;
    for (size_t v = 0; v < model->values.len; v++)
        j->constant[v] = model->values.at[v].weight != OSC_NONE;
    for (size_t i = 0; i < model->order.len; i++) {
        const osc_node *node = &model->nodes.at[model->order.at[i]];
        bool constant = node->input_count > 0 || osc_same(node->op, "Constant");
        for (uint32_t k = 0; k < node->input_count; k++)
            constant &= node->inputs[k] == OSC_NONE || j->constant[node->inputs[k]];
        for (uint32_t k = 0; k < node->output_count; k++)
            if (node->outputs[k] != OSC_NONE)
                j->constant[node->outputs[k]] = constant;
    }
}

static void collect(joiner *j)
{
    const osc_model *model = j->source.model;
    osc_join *join = j->join;
    bool *graph_ran = OSC_NEW(j->arena, bool, model->graphs.len);
    for (size_t n = 0; graph_ran && n < model->nodes.len; n++)
        graph_ran[model->nodes.at[n].graph] |= j->owner[n] != OSC_NONE;
    for (size_t i = 0; graph_ran && i < model->order.len; i++) {
        uint32_t n = model->order.at[i];
        const osc_node *node = &model->nodes.at[n];
        if (osc_same(node->op, "Constant") || !graph_ran[node->graph])
            continue;
        join->source_nodes++;
        if (j->owner[n] == OSC_NONE) {
            OSC_PUSH(j->arena, join->removed, n);
            continue;
        }
        osc_link *link = &join->links[j->owner[n]];
        join->matched += !link->sources.len;
        OSC_PUSH(j->arena, link->sources, n);
        if (link->primary == OSC_NONE ||
            (is_heavy(node->op) && !is_heavy(model->nodes.at[link->primary].op)))
            link->primary = n;
    }
}

/* Of several models, the source is the one that was loaded from its file. If the file has moved
 * since, it is the one with the largest share of its names. */
static const bool *find_labels_of_source(joiner *j)
{
    const osc_trace *trace = j->t->trace;
    size_t labels = trace->labels.keys.len;
    bool *is_source = OSC_NEW(j->arena, bool, labels), found = false;
    double *places = OSC_NEW(j->arena, double, labels), *named = OSC_NEW(j->arena, double, labels);
    if (!is_source || !places || !named)
        return NULL;
    for (size_t s = 0; s < trace->sessions.len; s++) {
        const osc_session *session = &trace->sessions.at[s];
        if (session->part.model && osc_is_same_file(session->part.model, j->source.model->path))
            found = is_source[session->label] = true;
    }
    for (uint32_t p = 0; !found && p < j->t->places.len; p++) {
        uint32_t label = osc_place_subject(j->t, p)->label;
        if (label == OSC_NONE)
            continue;
        places[label]++;
        named[label] += source_by_name(j, p) != OSC_NONE;
    }
    size_t best = 0;
    for (size_t label = 1; label < labels; label++)
        if (named[label] / fmax(places[label], 1) > named[best] / fmax(places[best], 1))
            best = label;
    is_source[best] |= !found;
    return is_source;
}

bool osc_join_build(osc_arena *arena, const osc_timeline *t, const osc_model *source,
                    const osc_model *optimized, osc_join *out)
{
    *out = (osc_join){source, optimized, .links = OSC_NEW(arena, osc_link, t->places.len)};
    joiner j = {.arena = arena, .t = t, .join = out, .unnamed_ops.arena = arena};
    index_model(arena, source, &j.source);
    index_model(arena, optimized, &j.optimized);
    const uint32_t *groups = group_by_branch(arena, t);
    choose_branches(arena, t, groups, &j.source);
    choose_branches(arena, t, groups, &j.optimized);
    j.owner = osc_arena_links(arena, source ? source->nodes.len : 0);
    j.taken = osc_arena_links(arena, optimized ? optimized->nodes.len : 0);
    j.constant = OSC_NEW(arena, bool, source ? source->values.len : 0);
    for (uint32_t n = 0; source && n < source->graphs.at[OSC_MAIN_GRAPH].node_count; n++)
        if (!osc_same(source->nodes.at[n].op, "Constant"))
            OSC_PUSH(arena, j.numbered, n);
    if (arena->failed)
        return false;
    if (source && osc_trace_has_several_models(t->trace))
        out->is_source = find_labels_of_source(&j);
    for (uint32_t p = 0; p < t->places.len; p++) {
        out->links[p].primary = OSC_NONE;
        if (!osc_join_covers(out, osc_place_subject(t, p)->label))
            continue;
        out->candidates++;
        if (optimized)
            find_ran(&j, p);
        seed(&j, p);
    }
    if (!source)
        return !arena->failed;
    mark_constants(&j);
    for (uint32_t p = 0; optimized && p < t->places.len; p++)
        seed_by_outputs(&j, p);
    for (size_t i = source->order.len; i-- > 0;)
        if (j.owner[source->order.at[i]] == OSC_NONE)
            absorb_upstream(&j, source->order.at[i]);
    for (size_t i = 0; i < source->order.len; i++)
        if (j.owner[source->order.at[i]] == OSC_NONE)
            absorb_downstream(&j, source->order.at[i]);
    collect(&j);
    return !arena->failed;
}

const osc_node *osc_join_node(const osc_join *join, uint32_t place, const osc_model **model)
{
    *model = join->links[place].ran ? join->optimized : join->source;
    return join->links[place].ran ? join->links[place].ran : osc_join_primary(join, place);
}
