/* The builds that `bisect` searches, in order from the good one to the bad one. */
#include "workflows/bisect/stages.h"

#include "base/version.h"
#include "runtime/releases.h"

static size_t position(const osc_texts *names, const char *name)
{
    size_t at = 0;
    while (at < names->len && !osc_same(names->at[at], name))
        at++;
    return at;
}

osc_status osc_bisect_name_builds(osc_bisect_result *b, osc_error *err)
{
    const osc_bisect_request *o = b->request;
    osc_arena *arena = &b->workspace->arena;
    osc_texts listed = {0}, names = {0};
    for (size_t i = 0; i < o->builds.len; i++) {
        const char *at = o->builds.at[i];
        for (size_t len; *at; at += len + (at[len] == ','))
            if ((len = strcspn(at, ",")) > 0)
                OSC_PUSH(arena, listed, osc_str_copy(arena, (osc_str){at, len}));
    }
    if (o->good && position(&listed, o->good) == listed.len)
        OSC_PUSH(arena, names, o->good);
    for (size_t i = 0; i < listed.len; i++)
        OSC_PUSH(arena, names, listed.at[i]);
    if (o->bad && position(&names, o->bad) == names.len)
        OSC_PUSH(arena, names, o->bad);
    OSC_TRY(osc_arena_status(arena, err));
    size_t from = o->good ? position(&names, o->good) : 0;
    size_t to = o->bad ? position(&names, o->bad) : names.len - 1;
    if (names.len < 2 || from == to)
        return OSC_FAIL(err, OSC_USAGE,
                        "bisect needs two different builds: --good RELEASE --bad RELEASE, or "
                        "--builds A,B,C from good to bad");
    for (size_t at = from;; at = from < to ? at + 1 : at - 1) {
        const char *flag = at == from && o->good ? "--good" : at == to && o->bad ? "--bad" : NULL;
        OSC_PUSH(arena, b->builds, (osc_build){.name = names.at[at], .flag = flag});
        if (at == to)
            return osc_arena_status(arena, err);
    }
}

osc_status osc_bisect_add_releases(osc_bisect_result *b, osc_error *err)
{
    osc_arena *arena = &b->workspace->arena;
    const char *good = b->good->name, *bad = b->bad->name;
    if (b->request->builds.len || !osc_is_release(good) || !osc_is_release(bad))
        return OSC_OK;
    osc_texts releases;
    bool listed, forward = osc_version_compare(good, bad) < 0;
    OSC_TRY(osc_releases_list(b->workspace, b->request->run.setup.ep, &releases, &listed, err));
    if (!listed)
        OSC_PUSH(arena, b->notes,
                 "Neither npm nor pip could list the releases, so only those in the cache were "
                 "searched; there may be others in between.");
    osc_builds builds = {0};
    OSC_PUSH(arena, builds, *b->good);
    for (size_t i = 0; i < releases.len; i++) {
        const char *release = releases.at[forward ? i : releases.len - 1 - i];
        if (osc_version_compare(forward ? good : bad, release) < 0 &&
            osc_version_compare(release, forward ? bad : good) < 0)
            OSC_PUSH(arena, builds, (osc_build){.name = release});
    }
    OSC_PUSH(arena, builds, *b->bad);
    OSC_TRY(osc_arena_status(arena, err));
    b->builds = builds;
    b->good = builds.at;
    b->bad = builds.at + builds.len - 1;
    return OSC_OK;
}
