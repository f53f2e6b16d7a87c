/* Quotes for a POSIX shell, for cmd and for PowerShell. */
#include "os/shell.h"

#include "os/file.h"

static bool is_plain(const char *text, const char *marks)
{

    for (const char *at = text; *at; at++) {
        bool is_letter = (*at | 0x20) >= 'a' && (*at | 0x20) <= 'z';
        if (!is_letter && !osc_is_digit(*at) && !strchr(marks, *at) && (*at != '=' || at == text))
            return false;
    }
    return *text;
}

static const char *for_posix_shell(osc_arena *arena, const char *text)
{
    osc_buf word = {.arena = arena};
    for (const char *at = text; *at; at++)
        osc_buf_add(&word, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    return osc_arena_printf(arena, "'%s'", osc_buf_string(&word));
}

/* PowerShell takes typographic quotes for plain ones: U+2018 to U+201B, and U+201C to U+201E. */
static bool is_single_quote(uint32_t c)
{
    return c == '\'' || (c >= 0x2018 && c <= 0x201b);
}

static bool is_double_quote(uint32_t c)
{
    return c == '"' || (c >= 0x201c && c <= 0x201e);
}

/* Between double quotes PowerShell still expands $ and `, and cmd expands %NAME%. */
static bool suits_double_quotes(const char *text)
{
    size_t bytes, percents = 0;
    for (osc_str rest = osc_str_of(text); rest.len; rest.at += bytes, rest.len -= bytes) {
        uint32_t c = osc_utf8_decode(rest, &bytes);
        /* A dollar before a separator, as in \\server\C$\models, starts no variable. */
        bool starts_variable = c == '$' && rest.at[1] && !osc_is_separator(rest.at[1]);
        percents += c == '%';
        if (starts_variable || c == '`' || is_double_quote(c))
            return false;
    }
    return percents < 2;
}

static const char *for_powershell(osc_arena *arena, const char *text)
{
    osc_buf word = {.arena = arena};
    size_t bytes;
    for (osc_str rest = osc_str_of(text); rest.len; rest.at += bytes, rest.len -= bytes) {
        if (is_single_quote(osc_utf8_decode(rest, &bytes)))
            osc_buf_add(&word, rest.at, bytes);
        osc_buf_add(&word, rest.at, bytes);
    }
    return osc_arena_printf(arena, "'%s'", osc_buf_string(&word));
}

static const char *for_both_windows_shells(osc_arena *arena, const char *text)
{
    /* The program's own parser would take a last backslash to escape the closing quote. */
    const char *last_backslashes = text + strlen(text);
    while (last_backslashes > text && last_backslashes[-1] == '\\')
        last_backslashes--;
    return osc_arena_printf(arena, "\"%s%s\"", text, last_backslashes);
}

static const char *quote(osc_arena *arena, const char *text, const char *posix_marks)
{
    /* PowerShell may take a word with a comma for a list. */
    if (is_plain(text, OSC_HAS_WINDOWS_SHELL ? "_./+-:\\" : posix_marks))
        return osc_str_copy(arena, osc_str_of(text));
    if (!OSC_HAS_WINDOWS_SHELL)
        return for_posix_shell(arena, text);
    return suits_double_quotes(text) ? for_both_windows_shells(arena, text)
                                     : for_powershell(arena, text);
}

const char *osc_shell_quote(osc_arena *arena, const char *text)
{
    return quote(arena, text, "_./+-,:");
}

const char *osc_shell_word(osc_arena *arena, const char *text)
{
    return quote(arena, *text == '-' ? osc_path_join(arena, ".", text) : text, "_./+-");
}

static void add_matches(osc_arena *arena, const char *argument, osc_texts *out)
{
    /* No name on Windows has a wildcard in it, but a long path may start with \\?\. */
    const char *start = strpbrk(argument + (osc_starts(argument, "\\\\?\\") ? 4 : 0), "*?");
    if (!start)
        return;
    start -= strlen(osc_basename(osc_str_copy(arena, osc_str_span(argument, start))));
    osc_buf pattern = {.arena = arena};
    for (const char *at = start; *at; at++)
        osc_buf_text(&pattern, *at == '[' ? "[[]" : *at == '\\' ? "/" : (char[]){*at, '\0'});
    osc_find_prefixed(arena, osc_str_copy(arena, osc_str_span(argument, start)),
                      osc_buf_string(&pattern), out);
}

void osc_shell_expand(osc_arena *arena, const char *argument, osc_texts *out)
{
    size_t known = out->len;
    if (OSC_HAS_WINDOWS_SHELL)
        add_matches(arena, argument, out);
    if (out->len == known)
        OSC_PUSH(arena, *out, argument);
}
