/* The rows are as ORT's qnn_profile_serializer.cc writes them, with the identifiers of QNN's SDK.
 */
#include "trace/import/qnn_rows.h"

#include "base/units.h"
#include "model/infer/infer.h"

enum { MESSAGE, TIME, UNIT, TIMING_SOURCE, LEVEL, IDENTIFIER, SOURCES };

/* ORT writes headings only into a file that does not exist, so one that was emptied has none. */
#define USUAL_HEADINGS \
    "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier"

/* Days on any accelerator, and small enough that no sum of a run's rows overflows. */
#define MOST_VALUE (INT64_C(1) << 44)

static bool read_headings(osc_qnn_table *t, osc_str line)
{
    static const char *const words[OSC_QNN_FIELDS] = {
        "message",         "time",         "unitofmeasurement", "timingsource", "eventlevel",
        "eventidentifier", "onnxsourceops"};
    for (const char *separator = OSC_CSV_SEPARATORS; *separator; separator++) {
        size_t at[OSC_QNN_FIELDS] = {0};
        if (!osc_csv_split(&t->csv, line, *separator))
            continue;
        for (size_t i = 0; i < t->csv.cells.len; i++) {
            osc_csv_heading heading = osc_csv_read_heading(t->csv.cells.at[i]);
            for (int field = 0; field < OSC_QNN_FIELDS; field++)
                at[field] = osc_same(heading.word, words[field]) ? i + 1 : at[field];
        }
        if (!at[MESSAGE] || !at[TIME] || !at[UNIT] || !at[LEVEL] || !at[IDENTIFIER])
            continue;
        memcpy(t->at, at, sizeof at);
        t->columns = t->csv.cells.len;
        t->separator = *separator;
        return true;
    }
    return false;
}

/* ORT quotes nothing, so a comma in a name makes more cells than there are columns. */
static void rejoin_name(osc_qnn_table *t)
{
    osc_str *name = &t->csv.cells.at[t->at[IDENTIFIER] - 1];
    size_t taken = 0;
    t->name.len = 0;
    osc_buf_add(&t->name, name->at, name->len);
    while (t->csv.cells.len - taken > t->columns && name[taken + 1].len &&
           !osc_str_ends(name[taken], OSC_STR("(cycles)"))) {
        taken++;
        osc_buf_add(&t->name, &t->separator, 1);
        osc_buf_add(&t->name, name[taken].at, name[taken].len);
    }
    if (!taken || t->arena->failed)
        return;
    t->csv.cells.len -= taken;
    memmove(name, name + taken, (t->csv.cells.len - (t->at[IDENTIFIER] - 1)) * sizeof *name);
    *name = (osc_str){t->name.at, t->name.len};
}

static osc_str cell(const osc_qnn_table *t, int field)
{
    bool is_there = t->at[field] && t->at[field] <= t->csv.cells.len;
    return is_there ? osc_csv_trimmed(t->csv.cells.at[t->at[field] - 1]) : OSC_STR("");
}

static bool is_blank(const osc_qnn_table *t)
{
    for (size_t i = 0; i < t->csv.cells.len; i++)
        if (osc_csv_trimmed(t->csv.cells.at[i]).len)
            return false;
    return true;
}

osc_str osc_qnn_without_number(osc_str name)
{
    size_t len = name.len;
    while (len && osc_is_digit(name.at[len - 1]))
        len--;
    return len > 1 && len < name.len && name.at[len - 1] == '_' ? (osc_str){name.at, len - 1}
                                                                : name;
}

/* "conv:OpId_24 (cycles)" gives "conv", and "Input OpId_2 (cycles)" gives "Input". */
static osc_str node_name(osc_str name)
{
    if (osc_str_ends(name, OSC_STR(" (cycles)")))
        name.len -= OSC_STR(" (cycles)").len;
    osc_str stem = osc_qnn_without_number(name);
    bool has_id = osc_str_ends(stem, OSC_STR(":OpId")) || osc_str_ends(stem, OSC_STR(" OpId"));
    return has_id && stem.len > OSC_STR(":OpId").len
               ? (osc_str){stem.at, stem.len - OSC_STR(":OpId").len}
               : name;
}

static void classify(osc_str message, osc_qnn_row *row)
{
    static const char *const stage_names[OSC_QNN_STAGES] = {
        [OSC_QNN_HOST] = "QNN (execute) time",
        [OSC_QNN_CALL] = "RPC (execute) time",
        [OSC_QNN_SERVICE] = "QNN accelerator (execute) time",
        [OSC_QNN_GRAPH] = "Accelerator (execute) time"};
    if (osc_str_among(message, "NODE")) {
        row->kind = OSC_QNN_ROW_NODE;
        row->name = node_name(row->name);
    } else if (row->cycles >= 0) {
        if (osc_str_starts(row->name, osc_str_of(stage_names[OSC_QNN_GRAPH])))
            row->kind = OSC_QNN_ROW_CYCLES;
    } else if (row->is_root && osc_str_among(message, "INIT FINALIZE")) {
        row->kind = osc_str_among(message, "INIT") ? OSC_QNN_ROW_LOAD : OSC_QNN_ROW_FINALIZE;
    } else if (row->is_root && osc_str_among(message, "EXECUTE")) {
        row->kind = OSC_QNN_ROW_STAGE;
        row->stage = OSC_QNN_HOST;
    } else {
        for (osc_qnn_stage stage = OSC_QNN_CALL; stage < OSC_QNN_STAGES; stage++) {
            if (!osc_str_equal(row->name, osc_str_of(stage_names[stage])))
                continue;
            row->kind = OSC_QNN_ROW_STAGE;
            row->stage = stage;
        }
    }
}

static osc_qnn_row read_cells(osc_qnn_table *t)
{
    osc_qnn_row row = {.kind = OSC_QNN_ROW_OTHER,
                       .is_root = osc_str_among(cell(t, LEVEL), "ROOT"),
                       .ns = -1,
                       .cycles = -1,
                       .name = cell(t, IDENTIFIER),
                       .sources = cell(t, SOURCES)};
    if (osc_str_among(cell(t, TIMING_SOURCE), "NETRUN"))
        return (osc_qnn_row){.kind = OSC_QNN_ROW_OF_VIEWER};
    if (!osc_str_among(cell(t, UNIT), "US CYCLES"))
        return row;
    int64_t value;
    if (!osc_csv_number(cell(t, TIME), t->separator, 0, &value) || value < 0 || value > MOST_VALUE)
        return (osc_qnn_row){.kind = OSC_QNN_ROW_DAMAGED};
    if (osc_str_among(cell(t, UNIT), "US"))
        row.ns = value * OSC_US;
    else
        row.cycles = value;
    classify(cell(t, MESSAGE), &row);
    return row;
}

osc_qnn_row osc_qnn_read_row(osc_qnn_table *t, osc_str line)
{
    t->csv.text.arena = t->name.arena = t->arena;
    if (!osc_csv_trimmed(line).len)
        return (osc_qnn_row){.kind = OSC_QNN_ROW_NONE};
    if (!t->separator && osc_str_find(line, OSC_STR(",BACKEND,ROOT,")))
        read_headings(t, OSC_STR(USUAL_HEADINGS));
    bool is_split = t->separator && osc_csv_split(&t->csv, line, t->separator);
    if (is_split && is_blank(t))
        return (osc_qnn_row){.kind = OSC_QNN_ROW_NONE};
    if (is_split && t->csv.cells.len >= t->at[IDENTIFIER]) {
        rejoin_name(t);
        if (osc_str_among(cell(t, LEVEL), "ROOT SUB-EVENT"))
            return read_cells(t);
    }
    return (osc_qnn_row){.kind = read_headings(t, line) ? OSC_QNN_ROW_HEADINGS
                                 : t->separator         ? OSC_QNN_ROW_DAMAGED
                                                        : OSC_QNN_ROW_NONE};
}

static bool is_in_word(char c)
{
    return osc_is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

const char *osc_qnn_guess_operator(osc_arena *arena, osc_str name)
{
    const char *slash = osc_str_find_last(name, '/');
    if (slash)
        name = osc_str_span(slash + 1, name.at + name.len);
    if (osc_str_among(name, "Input Output"))
        return osc_str_copy(arena, name);
    /* The last word counts: a quantizer adds its operator to the name of a tensor. */
    for (size_t end = name.len, start; end; end = start ? start - 1 : 0) {
        for (start = end; start && is_in_word(name.at[start - 1]);)
            start--;
        const char *word = osc_str_copy(arena, (osc_str){name.at + start, end - start});
        if (osc_is_standard_operator(word))
            return word;
    }
    /* PyTorch's newer exporter has its own operators there, as in "node_layer_norm_3". */
    osc_str prefix = OSC_STR("node_");
    if (!osc_str_starts(name, prefix) || name.len == prefix.len)
        return "(unknown)";
    name = (osc_str){name.at + prefix.len, name.len - prefix.len};
    while (osc_qnn_without_number(name).len < name.len || osc_str_ends(name, OSC_STR("_token")))
        name = osc_str_ends(name, OSC_STR("_token"))
                   ? (osc_str){name.at, name.len - OSC_STR("_token").len}
                   : osc_qnn_without_number(name);
    return osc_str_copy(arena, name);
}
