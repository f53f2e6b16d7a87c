/* Splits a text file into lines, a piece at a time, and checks that each is UTF-8. */
#include "model/inputs/text_file.h"

#include "io/sniff.h"
#include "io/source.h"
#include "io/writer.h"

enum { PIECE_BYTES = 16 * 1024, MOST_LINE_BYTES = 4 * 1024 * 1024 };

typedef struct {
    const char *path;
    osc_writer writer;
    osc_buf line;
    size_t number; /* of the line that is being read */
    bool follows_return;
    bool holds_pairs; /* in all lines so far */
} line_reader;

static osc_status end_line(line_reader *r, osc_error *err)
{
    osc_str text = {osc_buf_string(&r->line), r->line.len};
    OSC_TRY(osc_arena_status(r->line.arena, err));
    /* Files that were joined have a byte-order mark at each seam. */
    if (osc_str_starts(text, OSC_STR("\xef\xbb\xbf")))
        text = (osc_str){text.at + 3, text.len - 3};
    bool is_blank = true;
    size_t tabs = 0;
    for (size_t at = 0, bytes; at < text.len; at += bytes) {
        uint32_t code = osc_utf8_decode((osc_str){text.at + at, text.len - at}, &bytes);
        if (!code || code == OSC_NOT_UTF8)
            return OSC_FAIL(err, OSC_BAD_INPUT,
                            "%s:%zu: byte %zu of this line, 0x%02x, is not UTF-8 text; save the "
                            "file as UTF-8, with one text a line",
                            r->path, r->number, at + 1, (unsigned char)text.at[at]);
        is_blank &= code <= ' ';
        tabs += code == '\t';
    }
    r->holds_pairs &= is_blank || tabs == 1;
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

osc_status osc_text_file_split(const char *path, const char *target, const osc_task *task,
                               bool *holds_pairs, osc_error *err)
{
    osc_arena scratch = {0};
    osc_source *source;
    line_reader reader = {.path = path, .line.arena = &scratch, .holds_pairs = true};
    OSC_TRY(osc_source_open(path, task, &source, err));
    osc_status status = osc_writer_open(&reader.writer, target, err);
    if (status == OSC_OK)
        status = osc_writer_finish(&reader.writer, copy_lines(&reader, source, err), err);
    *holds_pairs = reader.holds_pairs;
    osc_source_close(source);
    osc_arena_free(&scratch);
    return status;
}
