/* Recognises messages by their wording. docs/commands.md lists them. */
#include "trace/import/log.h"

#include <stdlib.h>

/* What follows `marker` in the line, or NULL. */
static const char *after(const char *line, const char *marker)
{
    const char *at = strstr(line, marker);
    return at ? at + strlen(marker) : NULL;
}

/* A copy of `text` up to `end`, or to the end of the line. Empty for NULL. */
static const char *until(osc_log_reader *reader, const char *text, const char *end)
{
    const char *stop = text && end ? strstr(text, end) : NULL;
    osc_intern *names = &reader->trace->names;
    return text ? osc_intern_text(names, osc_intern_add(names, stop ? osc_str_span(text, stop)
                                                                    : osc_str_of(text)))
                : "";
}

/* ORT asks a provider about each node twice, and prints attention lines on every run. */
static void add_once(osc_log_reader *reader, osc_log_entries *entries, osc_log_entry entry)
{
    size_t known = reader->seen.keys.len;
    if (osc_intern_add(&reader->seen, OSC_KEY(entry)) == known)
        OSC_PUSH(&reader->trace->arena, *entries, entry);
}

static void count_nodes(osc_log_reader *reader, const char *provider, size_t nodes)
{
    osc_log *log = &reader->trace->log;
    for (size_t i = 0; i < log->providers.len; i++) {
        if (log->providers.at[i].provider == provider) {
            log->providers.at[i].nodes += nodes;
            return;
        }
    }
    OSC_PUSH(&reader->trace->arena, log->providers, (osc_log_count){provider, nodes});
}

static bool read_placement(osc_log_reader *reader, const char *line)
{
    const char *listed = after(line, "Node(s) placed on ["),
               *all = after(line, "All nodes placed on [");
    if (listed || all) {
        const char *count = after(line, "Number of nodes: ");
        size_t nodes = count ? strtoull(count, NULL, 10) : 0;
        reader->placing = until(reader, listed ? listed : all, "]");
        reader->left_to_place = listed ? nodes : 0;
        count_nodes(reader, reader->placing, nodes);
        return true;
    }
    /* "<operator> (<node>)", indented. */
    const char *open = strstr(line, " (");
    if (!reader->left_to_place || !open || !osc_ends(line, ")"))
        return false;
    const char *op = open;
    while (op > line && op[-1] != ' ' && op[-1] != '\t')
        op--;
    osc_str node = osc_str_span(open + 2, line + strlen(line) - 1);
    osc_trace *trace = reader->trace;
    OSC_PUSH(&trace->arena, trace->log.placements,
             (osc_log_entry){until(reader, op, " ("), osc_str_copy(&trace->arena, node),
                             reader->placing});
    reader->left_to_place--;
    return true;
}

static bool read_refusal(osc_log_reader *reader, const char *line)
{
    const char *at;
    osc_log_entry entry;
    if ((at = after(line, "kernel not found in registries for Op type: ")))
        entry = (osc_log_entry){until(reader, at, " node name: "),
                                until(reader, after(at, " node name: "), NULL),
                                "the provider has no kernel for it at this opset and type"};
    else if ((at = after(line, "Force CPU execution for node: ")))
        entry = (osc_log_entry){"", until(reader, at, NULL),
                                "the option forceCpuNodeNames keeps it there"};
    else if ((at = after(line, "Force fallback to CPU execution for node: ")))
        entry = (osc_log_entry){"", until(reader, at, " because"),
                                "ONNX Runtime expects the CPU to be faster for it"};
    else if ((at = after(line, "Operator type: [")) && strstr(at, "supported: [0]"))
        entry = (osc_log_entry){until(reader, at, "]"),
                                until(reader, after(at, " name: ["), "] supported"),
                                "the provider does not support it"};
    else
        return false;
    add_once(reader, &reader->trace->log.refusals, entry);
    return true;
}

static bool read_missing_provider(osc_log_reader *reader, const char *line)
{
    const char *at, *name = "";
    if ((at = after(line, "Specified provider '")) && strstr(at, "is not in available"))
        name = until(reader, at, "'");
    else if ((at = after(line, "Failed to create ")))
        name = until(reader, at, ".");
    if (!osc_ends(name, "ExecutionProvider"))
        return false;
    osc_texts *missing = &reader->trace->log.missing_providers;
    if (!missing->len || missing->at[missing->len - 1] != name)
        OSC_PUSH(&reader->trace->arena, *missing, name);
    return true;
}

/* The words of an error: as ORT logs it, as Python raises it, or as a browser does. Else NULL. */
static const char *error_in(const char *line)
{
    const char *at;
    if ((at = after(line, "[ONNXRuntimeError] : ")))
        return after(at, " : ") ? after(at, " : ") : at;
    if ((at = after(line, "[E:onnxruntime:")) || (at = after(line, "[F:onnxruntime:")))
        return after(at, "] ") ? after(at, "] ") : at;
    return strstr(line, "Can't create a session");
}

static bool read_outcome(osc_log_reader *reader, const char *line)
{
    osc_log *log = &reader->trace->log;
    const char *error = error_in(line);
    if (error) {
        const char *op = after(error, "status code returned while running ");
        add_once(reader, &log->errors,
                 (osc_log_entry){until(reader, op, " node"),
                                 until(reader, op ? after(op, "Name:'") : NULL, "' Status"),
                                 until(reader, error, NULL)});
    } else if (strstr(line, "] Initializing session.")) {
        log->unfinished_loads++;
    } else if (strstr(line, "] Session successfully initialized.")) {
        log->unfinished_loads -= log->unfinished_loads > 0;
        log->errors_before_load = log->errors.len;
    } else {
        return false;
    }
    return true;
}

static uint32_t add_key(osc_log_reader *reader, const char *key)
{
    osc_log *log = &reader->trace->log;
    uint32_t id = osc_intern_add(&log->shader_keys, osc_str_of(key));
    bool named = reader->running_op != NULL;
    if (id == log->key_owners.len)
        OSC_PUSH(&reader->trace->arena, log->key_owners,
                 (osc_log_entry){named ? reader->running_op : "", named ? reader->running_node : "",
                                 ""});
    return id < log->key_owners.len ? id : OSC_NONE;
}

static void add_dispatch(osc_log_reader *reader, const char *key)
{
    uint32_t id = add_key(reader, key);
    if (id != OSC_NONE)
        OSC_PUSH(&reader->trace->arena, reader->trace->log.dispatches, id);
}

static bool read_jsep(osc_log_reader *reader, const char *line)
{
    const char *at;
    if ((at = after(line, "Start to run kernel \"["))) {
        reader->running_op = until(reader, at, "] ");
        reader->running_node = until(reader, after(at, "] "), "\"...");
    } else if ((at = after(line, "[artifact] key: "))) {
        add_key(reader, until(reader, at, ", programName: "));
    } else if (strstr(line, "[ProgramManager] run \"") && (at = after(line, " (key="))) {
        add_dispatch(reader, until(reader, at, ") with "));
    } else {
        return false;
    }
    reader->trace->log.of_jsep = true;
    return true;
}

static size_t number_before(const char *line, const char *end)
{
    while (end > line && osc_is_digit(end[-1]))
        end--;
    return osc_is_digit(*end) ? strtoull(end, NULL, 10) : 0;
}

static bool read_device(osc_log_reader *reader, const char *line)
{
    osc_log *log = &reader->trace->log;
    const char *at;
    if ((at = after(line, "Starting program \"")))
        add_dispatch(reader, until(reader, at, "\" ("));
    else if ((at = after(line, "SdpaKernel=")) && strstr(line, "Operator="))
        add_once(reader, &log->attention,
                 (osc_log_entry){until(reader, after(line, "Operator="), " "),
                                 until(reader, after(line, " Node="), " DataType="),
                                 until(reader, at, " ")});
    else if (strstr(line, "Add MemcpyToHost before "))
        log->copies_to_host++;
    else if (strstr(line, "Add MemcpyFromHost after "))
        log->copies_from_host++;
    else if ((at = strstr(line, " Memcpy nodes are added to the graph ")))
        log->warned_copies = OSC_MAX(log->warned_copies, number_before(line, at));
    else if (strstr(line, "running in Fallback mode"))
        log->slow_convolutions++;
    else
        return false;
    return true;
}

/* Drops terminal colours, the zero bytes that ORT's wide logger leaves, and the line's end. */
static const char *cleaned(osc_log_reader *reader, osc_str raw)
{
    osc_buf *line = &reader->line;
    line->arena = reader->seen.arena = &reader->arena;
    line->len = 0;
    if (!OSC_RESERVE(line->arena, *line, raw.len + 1))
        return "";
    for (size_t i = 0; i < raw.len; i++) {
        if (raw.at[i] == '\x1b')
            while (i + 1 < raw.len && raw.at[i] != 'm')
                i++;
        else if (raw.at[i])
            line->at[line->len++] = raw.at[i];
    }
    while (line->len && (unsigned char)line->at[line->len - 1] <= ' ')
        line->len--;
    return osc_buf_string(line);
}

void osc_log_add_line(osc_log_reader *reader, osc_str raw)
{
    const char *line = cleaned(reader, raw);
    reader->lines_of_ort += read_device(reader, line) || read_jsep(reader, line) ||
                            read_placement(reader, line) || read_refusal(reader, line) ||
                            read_missing_provider(reader, line) || read_outcome(reader, line) ||
                            strstr(line, ":onnxruntime:") || strstr(line, "\tonnxruntime\t");
}
