/* A label that the program chose stays. A file is named by as little of its path as tells it from
 * the others, and further sessions of one model in one process are numbered. */
#include "trace/import/labels.h"

#include "base/intern.h"
#include "base/sort.h"
#include "os/path.h"

/* More sessions of one model than this are a pool, or one for each request, and are added up. */
enum { MOST_COPIES = 4 };

#define USUAL_FILE "model.onnx"

/* How often each key was added. */
typedef struct {
    osc_intern keys;
    osc_ids counts;
} counter;

static uint32_t count_of(const counter *c, osc_str key)
{
    uint32_t id = osc_intern_find(&c->keys, key);
    return id < c->counts.len ? c->counts.at[id] : 0;
}

/* Returns the new count. */
static uint32_t count_once_more(counter *c, osc_str key)
{
    uint32_t id = osc_intern_add(&c->keys, key);
    if (id == c->counts.len)
        OSC_PUSH(c->keys.arena, c->counts, 0);
    return id < c->counts.len ? ++c->counts.at[id] : 0;
}

/* The capture may have been made on another system than this one. */
static bool separates(const char *path, char c)
{
    return c == '/' || (c == '\\' && osc_path_is_from_windows(path));
}

static const char *start_of_component(const char *path, const char *at)
{
    while (at > path && !separates(path, at[-1]))
        at--;
    return at;
}

static const char *shortest_ending(const char *path)
{
    return start_of_component(path, path + strlen(path));
}

/* The ending of `path` that has one component more than `ending`, or NULL after the whole path. */
static const char *longer_ending(const char *path, const char *ending)
{
    return ending == path ? NULL : start_of_component(path, ending - 1);
}

static const char *short_name(osc_arena *arena, const counter *endings, const char *path)
{
    const char *file = shortest_ending(path), *ending = file;
    while (ending != path && (!*ending || count_of(endings, osc_str_of(ending)) > 1))
        ending = longer_ending(path, ending);
    /* The folder says it all, unless another model's file has that name. */
    osc_str folder =
        osc_str_span(ending, ending < file && osc_same(file, USUAL_FILE) ? file - 1 : ending);
    return folder.len && !count_of(endings, folder) ? osc_str_copy(arena, folder) : ending;
}

static void name_models(osc_arena *arena, const osc_spool_entry *entries, size_t count,
                        const char **labels)
{
    counter paths = {.keys.arena = arena}, endings = {.keys.arena = arena};
    for (size_t i = 0; i < count; i++) {
        const char *path = entries[i].model;
        if (entries[i].label || !path || count_once_more(&paths, osc_str_of(path)) > 1)
            continue;
        for (const char *ending = shortest_ending(path); ending;
             ending = longer_ending(path, ending))
            count_once_more(&endings, osc_str_of(ending));
    }
    for (size_t i = 0; i < count; i++)
        labels[i] = entries[i].label ? entries[i].label
                    : entries[i].model
                        ? short_name(arena, &endings, entries[i].model)
                        : osc_arena_printf(arena, "session %llu",
                                           (unsigned long long)entries[i].is.session);
}

static bool was_created_before(const void *context, uint32_t a, uint32_t b)
{
    const osc_spool_entry *entries = context;
    return entries[a].is.session < entries[b].is.session;
}

/* Each process counts for itself, so that the workers of a server share their labels. */
static void number_copies(osc_arena *arena, const osc_spool_entry *entries, size_t count,
                          const char **labels)
{
    osc_ids order = {0}, numbers = {0};
    for (uint32_t i = 0; i < count; i++)
        if (!entries[i].label || osc_starts(entries[i].label, OSC_SPOOL_FROM_BYTES))
            OSC_PUSH(arena, order, i);
    osc_sort_ids(arena, &order, was_created_before, entries);
    counter copies = {.keys.arena = arena};
    osc_intern sessions = {.arena = arena};
    uint32_t *numbers_of_entries = OSC_NEW(arena, uint32_t, order.len);
    const char **models = OSC_NEW(arena, const char *, order.len);
    for (size_t k = 0; numbers_of_entries && models && k < order.len; k++) {
        const osc_spool_entry *entry = &entries[order.at[k]];
        uint64_t key[] = {(uint64_t)entry->is.process, entry->is.session};
        models[k] = osc_arena_printf(arena, "%d %s", entry->is.process, labels[order.at[k]]);
        uint32_t id = osc_intern_add(&sessions, OSC_KEY(key));
        if (id == numbers.len)
            OSC_PUSH(arena, numbers, count_once_more(&copies, osc_str_of(models[k])));
        numbers_of_entries[k] = id < numbers.len ? numbers.at[id] : 1;
    }
    for (size_t k = 0; numbers_of_entries && models && k < order.len; k++)
        if (numbers_of_entries[k] > 1 && count_of(&copies, osc_str_of(models[k])) <= MOST_COPIES)
            labels[order.at[k]] =
                osc_arena_printf(arena, "%s #%u", labels[order.at[k]], numbers_of_entries[k]);
}

const char **osc_label_sessions(osc_arena *arena, const osc_spool_entry *entries, size_t count)
{
    const char **labels = OSC_NEW(arena, const char *, count);
    if (!labels)
        return NULL;
    name_models(arena, entries, count, labels);
    number_copies(arena, entries, count, labels);
    return arena->failed ? NULL : labels;
}
