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

/* PowerShell takes the typographic quotes U+201C to U+201E for plain ones. */
static bool is_double_quote(uint32_t c)
{
    return c == '"' || (c >= 0x201c && c <= 0x201e);
}

/* Only double quotes keep cmd from taking a part of a name for a command. Between them PowerShell
 * still expands $ and `, and cmd expands %NAME%. So those get PowerShell's escapes, which cmd
 * passes on as text. To PowerShell $() is empty, and to cmd it starts no variable's name. */
static const char *for_windows_shells(osc_arena *arena, const char *text)
{
    bool has_two_percents = strchr(text, '%') != strrchr(text, '%');
    osc_buf word = {.arena = arena};
    size_t bytes, last_backslashes = 0;
    for (osc_str rest = osc_str_of(text); rest.len; rest.at += bytes, rest.len -= bytes) {
        uint32_t c = osc_utf8_decode(rest, &bytes);
        /* A dollar before a separator, as in \\server\C$\models, starts no variable. */
        bool starts_variable = c == '$' && rest.at[1] && !osc_is_separator(rest.at[1]);
        osc_buf_text(&word, starts_variable || c == '`' ? "`" : "");
        osc_buf_add(&word, rest.at, is_double_quote(c) ? bytes : 0);
        osc_buf_add(&word, rest.at, bytes);
        osc_buf_text(&word, c == '%' && has_two_percents ? "$()" : "");
        last_backslashes = c == '\\' ? last_backslashes + 1 : 0;
    }
    /* The program's own parser would take a last backslash to escape the closing quote. */
    osc_buf_repeat(&word, '\\', last_backslashes);
    return osc_arena_printf(arena, "\"%s\"", osc_buf_string(&word));
}

static const char *quote(osc_arena *arena, const char *text, const char *posix_marks)
{
    /* PowerShell may take a word with a comma for a list. */
    if (is_plain(text, OSC_HAS_WINDOWS_SHELL ? "_./+-:\\" : posix_marks))
        return osc_str_copy(arena, osc_str_of(text));
    return OSC_HAS_WINDOWS_SHELL ? for_windows_shells(arena, text) : for_posix_shell(arena, text);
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
