/* GitHub-flavoured Markdown: the screen, for a bug report or a pull request. */
#include "report/render/render.h"

#include <ctype.h>

static void add_text(osc_buf *out, const char *raw)
{
    const char *text = osc_printable(out->arena, raw, false);
    for (const char *at = text; *at; at++) {
        /* An underscore inside a word starts no emphasis; a colon may start a link or an emoji. */
        bool inside_word =
            at > text && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[1]);
        bool special = strchr("\\`*[]|~#@$!", *at) || (*at == '_' && !inside_word) ||
                       (*at == ':' && at[1] && at[1] != ' ');
        if (strchr("<>&", *at))
            osc_buf_text(out, *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;");
        else
            osc_buf_printf(out, "%s%c", special ? "\\" : "", *at);
    }
}

/* Keeps what stands between two backticks as code, if the report has only our own words. */
static void add_sentences(osc_buf *out, const osc_report *report, const char *text)
{
    const char *open, *close;
    while (report->has_only_our_words && (open = strchr(text, '`')) &&
           (close = strchr(open + 1, '`'))) {
        add_text(out, osc_str_copy(out->arena, osc_str_span(text, open)));
        osc_buf_printf(out, "%.*s", (int)(close + 1 - open), open);
        text = close + 1;
    }
    add_text(out, text);
}

static void add_table(osc_buf *out, const osc_table *table)
{
    size_t columns = table->columns.len;
    osc_buf_text(out, "\n");
    for (size_t column = 0; column < columns; column++) {
        osc_buf_text(out, "| ");
        add_text(out, table->columns.at[column]);
        osc_buf_text(out, column + 1 < columns ? " " : " |\n");
    }
    for (size_t column = 0; column < columns; column++)
        osc_buf_printf(out, "| %s %s", osc_column_is_numeric(table, column) ? "---:" : "---",
                       column + 1 < columns ? "" : "|\n");
    for (size_t i = 0; i < osc_table_rows(table) * columns; i++) {
        osc_buf_text(out, "| ");
        add_text(out, osc_cell_for_people(out->arena, &table->cells.at[i]));
        osc_buf_text(out, (i + 1) % columns ? " " : " |\n");
    }
}

static void add_callout(osc_buf *out, const osc_callout *callout)
{
    const char *end = callout->fix + strcspn(callout->fix, "\n");
    osc_buf_text(out, "\n### ");
    add_text(out, callout->title);
    osc_buf_text(out, "\n\n");
    add_text(out, callout->message);
    osc_buf_text(out, "\n\n**Fix:** ");
    add_text(out, osc_str_copy(out->arena, osc_str_span(callout->fix, end)));
    osc_buf_text(out, *end ? "\n\n" : "\n");
    /* An indented block, which nothing in it can close. */
    for (const char *at = end; *at++; at = end) {
        end = at + strcspn(at, "\n");
        osc_buf_printf(
            out, "    %s\n",
            osc_printable(out->arena, osc_str_copy(out->arena, osc_str_span(at, end)), false));
    }
}

static void render(const osc_report *report, const osc_style *style, osc_buf *out)
{
    (void)style;
    osc_buf_text(out, "## ");
    add_sentences(out, report, report->headline);
    osc_buf_text(out, "\n");
    for (size_t i = 0; i < report->tables.len; i++)
        if (osc_table_is_shown(report->tables.at[i], true))
            add_table(out, report->tables.at[i]);
    for (size_t i = 0; i < report->callouts.len; i++)
        add_callout(out, &report->callouts.at[i]);
    for (size_t i = 0; i < report->lines.len; i++) {
        if (!report->lines.at[i].label) {
            osc_buf_text(out, "\n### ");
            add_text(out, report->lines.at[i].text);
            osc_buf_text(out, "\n");
            continue;
        }
        osc_buf_text(out, i && report->lines.at[i - 1].label ? "- **" : "\n- **");
        add_text(out, report->lines.at[i].label);
        osc_buf_text(out, ":** ");
        add_sentences(out, report, report->lines.at[i].text);
        osc_buf_text(out, "\n");
    }
    for (size_t i = 0; i < report->tables.len; i++)
        if (osc_table_is_shown(report->tables.at[i], false))
            add_table(out, report->tables.at[i]);
    for (size_t i = 0; i < report->notes.len; i++) {
        osc_buf_text(out, "\n> Note: ");
        add_text(out, report->notes.at[i]);
        osc_buf_text(out, "\n");
    }
}

const osc_format osc_format_markdown = {
    .name = "markdown", .extensions = ".md .markdown .MD", .render = render};
