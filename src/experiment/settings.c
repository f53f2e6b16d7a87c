/* Parses a setting, and applies it to a request. */
#include "experiment/settings.h"

#include "base/provider.h"

OSC_PARSER(osc_parse_threads)
{
    int64_t count;
    OSC_TRY(osc_parse_bounded(text, 0, OSC_MOST_THREADS, &count, err));
    *(int *)target = (int)count;
    return OSC_OK;
}

OSC_PARSER(osc_parse_level)
{
    static const struct {
        const char *names;
        int level;
    } levels[] = {
        {"0 none disable", 0}, {"1 basic", 1}, {"2 extended", 2}, {"3 layout", 3}, {"99 all", 99}};
    for (size_t i = 0; i < OSC_COUNT_OF(levels); i++) {
        if (osc_among(text, levels[i].names)) {
            *(int *)target = levels[i].level;
            return OSC_OK;
        }
    }
    return OSC_EXPECTED("none, basic, extended, layout or all (or 0, 1, 2, 3 or 99)");
}

OSC_PARSER(osc_parse_execution_mode)
{
    return osc_parse_either(text, "sequential", "parallel", target, err);
}

OSC_PARSER(osc_parse_dim)
{
    for (const char *at = text; *at; at += *at == ',') {
        osc_str name = {at, strcspn(at, "=")};
        at += name.len + (at[name.len] == '=');
        osc_str number = {at, strcspn(at, ",")};
        at += number.len;
        osc_dim dim = {.name = osc_str_copy(arena, name), .size = 0};
        if (!name.len || !osc_whole_number(number, 0, OSC_MOST_COUNT, &dim.size))
            return OSC_EXPECTED("NAME=N, with a whole number from 0");
        OSC_PUSH(arena, *(osc_dims *)target, dim);
    }
    return *text ? OSC_OK : OSC_EXPECTED("NAME=N");
}

osc_texts osc_dims_as_pairs(osc_arena *arena, const osc_dims *dims)
{
    osc_texts pairs = {0};
    for (size_t i = 0; i < dims->len; i++)
        if (!strpbrk(dims->at[i].name, "=,"))
            OSC_PUSH(
                arena, pairs,
                osc_arena_printf(arena, "%s=%lld", dims->at[i].name, (long long)dims->at[i].size));
    return pairs;
}

OSC_PARSER(osc_parse_fixed_dims)
{
    osc_dims dims = {0};
    OSC_TRY(osc_parse_dim(arena, text, &dims, err));
    osc_texts pairs = osc_dims_as_pairs(arena, &dims), *fixed = target;
    for (size_t i = 0; i < pairs.len; i++)
        *fixed = osc_with_pair(arena, *fixed, pairs.at[i]);
    return OSC_OK;
}

static osc_status apply_dim(osc_arena *arena, const char *pair, osc_dims *dims, osc_error *err)
{
    osc_dims result = {0};
    OSC_TRY(osc_parse_dim(arena, pair, &result, err));
    for (size_t i = 0; result.len && i < dims->len; i++)
        if (!osc_same(dims->at[i].name, result.at[0].name))
            OSC_PUSH(arena, result, dims->at[i]);
    *dims = result;
    return OSC_OK;
}

static osc_status apply(osc_arena *arena, const char *setting, osc_run_request *run, osc_error *err)
{
    osc_setup *setup = &run->setup;
    const struct {
        const char *key;
        osc_value_parser *parse;
        void *target;
    } plain[] = {
        {"ort=", osc_parse_text, (void *)&run->ort},
        {"ep=", osc_parse_text, (void *)&setup->ep},
        {"threads=", osc_parse_threads, &setup->threads},
        {"opt-level=", osc_parse_level, &setup->opt_level},
        {"execution-mode=", osc_parse_execution_mode, &setup->parallel},
        {"kernels=", osc_parse_off, &setup->no_kernels},
        {"arena=", osc_parse_off, &setup->no_arena},
        {"memory-pattern=", osc_parse_off, &setup->no_memory_pattern},
    };
    for (size_t i = 0; i < OSC_COUNT_OF(plain); i++)
        if (osc_starts(setting, plain[i].key))
            return plain[i].parse(arena, strchr(setting, '=') + 1, plain[i].target, err);
    const char *pair = setting + strcspn(setting, ".=");
    bool is_pair = *pair++ == '.' && *pair != '=' && strchr(pair, '=');
    if (is_pair && osc_starts(setting, "dim."))
        return apply_dim(arena, pair, &run->inputs.dims, err);
    if (is_pair && osc_starts(setting, "fix-dim."))
        return osc_parse_fixed_dims(arena, pair, &setup->fixed_dims, err);
    osc_texts *pairs = osc_starts(setting, "config.")      ? &setup->config
                       : osc_starts(setting, "ep-option.") ? &setup->ep_options
                       : osc_starts(setting, "env.")       ? &setup->environment
                                                           : NULL;
    if (!is_pair || !pairs)
        return OSC_FAIL(
            err, OSC_USAGE,
            "one of ort, ep, threads, opt-level, execution-mode, arena, memory-pattern, kernels, "
            "dim.NAME, fix-dim.NAME, config.KEY, ep-option.KEY and env.NAME, then =VALUE");
    *pairs = osc_with_pair(arena, *pairs, pair);
    return OSC_OK;
}

osc_status osc_setting_apply(osc_arena *arena, const char *setting, osc_run_request *run,
                             osc_error *err)
{
    osc_status status = apply(arena, setting, run, err);
    if (status == OSC_USAGE)
        return OSC_FAIL(err, status, "\"%s\": expected %s", setting, err->message);
    /* The options and the plugin are those of the other providers that are compared. */
    if (osc_starts(setting, "ep=") && osc_same_provider(run->setup.ep, "cpu"))
        run->setup.ep_library = NULL, run->setup.ep_options.len = 0;
    return status == OSC_OK ? osc_arena_status(arena, err) : status;
}
