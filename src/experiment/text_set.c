/* The file of ids has a list for each line, blank or not, after one for an empty text. That first
 * list shows which special tokens the tokenizer adds. */
#include "experiment/text_set.h"

#include "base/intern.h"
#include "io/file.h"
#include "io/sniff.h"
#include "io/source.h"
#include "io/writer.h"
#include "os/mapping.h"
#include "runtime/tokenizer.h"

enum { PIECE_BYTES = 16 * 1024, MOST_LINE_BYTES = 4 * 1024 * 1024, LISTS_PER_EVICTION = 1024 };

typedef struct {
    const char *path;
    osc_writer writer;
    osc_buf line;
    size_t number; /* of the line that is being read */
    bool follows_return;
} line_reader;

static osc_status end_line(line_reader *r, osc_error *err)
{
    osc_str text = {osc_buf_string(&r->line), r->line.len};
    OSC_TRY(osc_arena_status(r->line.arena, err));
    /* Files that were joined have a byte-order mark at each seam. */
    if (osc_str_starts(text, OSC_STR("\xef\xbb\xbf")))
        text = (osc_str){text.at + 3, text.len - 3};
    bool is_blank = true;
    for (size_t at = 0, bytes; at < text.len; at += bytes) {
        uint32_t code = osc_utf8_decode((osc_str){text.at + at, text.len - at}, &bytes);
        if (!code || code == OSC_NOT_UTF8)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s:%zu: byte %zu of this line, 0x%02x, is not UTF-8 text; save the "
                            "file as UTF-8, with one text a line",
                            r->path, r->number, at + 1, (unsigned char)text.at[at]);
        is_blank &= code <= ' ';
    }
    osc_writer_add(&r->writer, is_blank ? (osc_str){"", 1} : (osc_str){text.at, text.len + 1});
    r->line.len = 0;
    r->number++;
    return OSC_OK;
}

static osc_status split_lines(line_reader *r, osc_str piece, osc_error *err)
{
    for (size_t at = 0, end; at < piece.len; at = end + 1) {
        for (end = at; end < piece.len && piece.at[end] != '\n' && piece.at[end] != '\r';)
            end++;
        bool ends_crlf = r->follows_return && piece.at[at] == '\n';
        osc_buf_add(&r->line, piece.at + at, end - at);
        r->follows_return = end < piece.len && piece.at[end] == '\r';
        if (r->line.len > MOST_LINE_BYTES || r->number >= UINT32_MAX)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s:%zu: is past the limit of 4 MiB for a line, or of 4 billion lines; "
                            "put one text on each line",
                            r->path, r->number);
        if (end < piece.len && !ends_crlf)
            OSC_TRY(end_line(r, err));
    }
    return OSC_OK;
}

/* A text may well start like a web page, so only the other mistakes count. */
static osc_status check_is_text(const char *path, osc_str head, osc_error *err)
{
    const char *mistake = osc_sniff_mistake(head);
    if (mistake && !strstr(mistake, "HTML"))
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: %s", path, mistake);
    return OSC_OK;
}

static osc_status copy_lines(line_reader *r, osc_source *source, osc_error *err)
{
    char piece[PIECE_BYTES];
    OSC_TRY(end_line(r, err));
    for (size_t got = 1, count = 0; got; count++) {
        OSC_TRY(osc_source_read(source, piece, sizeof piece, &got, err));
        if (!count)
            OSC_TRY(check_is_text(r->path, (osc_str){piece, got}, err));
        OSC_TRY(split_lines(r, (osc_str){piece, got}, err));
    }
    if (osc_source_was_cut(source))
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: is cut off in line %zu; copy it again", r->path,
                        r->number);
    return end_line(r, err);
}

static osc_status write_texts(const osc_workspace *workspace, const char *path, const char *target,
                              osc_error *err)
{
    osc_arena scratch = {0};
    osc_source *source;
    line_reader reader = {.path = path, .line.arena = &scratch};
    OSC_TRY(osc_source_open(path, workspace->task, &source, err));
    osc_status status = osc_writer_open(&reader.writer, target, err);
    if (status == OSC_OK)
        status = osc_writer_finish(&reader.writer, copy_lines(&reader, source, err), err);
    osc_source_close(source);
    osc_arena_free(&scratch);
    return status;
}

/* The file is named after the texts and the tokenizer, so that a command makes it only once. */
static osc_status find_ids(osc_workspace *workspace, const char *path, const char *tokenizer,
                           const char **out, osc_error *err)
{
    const char *texts, *draft;
    osc_str bytes;
    OSC_TRY(osc_workspace_path(workspace, ".texts", &texts, err));
    OSC_TRY(osc_workspace_path(workspace, ".ids", &draft, err));
    OSC_TRY(osc_file_map(tokenizer, SIZE_MAX, &bytes, err));
    *out = osc_arena_printf(&workspace->arena, "%s/%llx-%llx.ids", workspace->folder,
                            (unsigned long long)osc_hash(osc_str_of(path)),
                            (unsigned long long)osc_hash(bytes));
    osc_file_unmap(bytes);
    if (osc_is_file(*out))
        return OSC_OK;
    osc_task_progress(workspace->task, "tokenizing %s", path);
    OSC_TRY(write_texts(workspace, path, texts, err));
    OSC_TRY(osc_tokenize_file(workspace, tokenizer, texts, true, draft, err));
    osc_file_remove(texts);
    int problem = osc_file_rename(draft, *out);
    return problem ? osc_file_cannot_write(*out, problem, err) : OSC_OK;
}

osc_status osc_text_set_open(osc_workspace *workspace, osc_arena *arena, const char *path,
                             const char *tokenizer, osc_text_set *out, osc_error *err)
{
    *out = (osc_text_set){0};
    const char *ids_path;
    OSC_TRY(find_ids(workspace, path, tokenizer, &ids_path, err));
    OSC_TRY(osc_file_map(ids_path, SIZE_MAX, &out->mapping, err));
    out->rules = osc_text_rules_read(tokenizer);
    osc_str rest = out->mapping;
    osc_ints special = {0}, ids;
    osc_next_token_list(&rest, &special);
    for (uint32_t line = 1;; line++) {
        int64_t start = rest.at - out->mapping.at;
        if (!osc_next_token_list(&rest, &ids))
            break;
        if (ids.len > special.len) {
            OSC_PUSH(arena, out->starts, start);
            OSC_PUSH(arena, out->lines, line);
        }
        if (line % LISTS_PER_EVICTION == 0)
            osc_mapping_evict(out->mapping);
    }
    OSC_TRY(osc_arena_status(arena, err));
    if (!out->starts.len)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: holds no text; put one text on each line", path);
    return OSC_OK;
}

void osc_text_set_close(osc_text_set *set)
{
    osc_file_unmap(set->mapping);
    *set = (osc_text_set){0};
}

osc_tokenized osc_text_set_get(const osc_text_set *set, size_t index)
{
    /* Whatever the order of the requests, few pages then count as this process's memory. */
    if (osc_mix(index) % 32 == 0)
        osc_mapping_evict(set->mapping);
    osc_str first = set->mapping;
    osc_str own = osc_str_span(first.at + set->starts.at[index], first.at + first.len);
    osc_ints special = {0};
    osc_tokenized text = {0};
    osc_next_token_list(&first, &special);
    osc_next_token_list(&own, &text.ids);
    while (text.closing < OSC_MIN(special.len, text.ids.len) &&
           special.at[special.len - 1 - text.closing] ==
               text.ids.at[text.ids.len - 1 - text.closing])
        text.closing++;
    return text;
}
