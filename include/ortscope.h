/* ortscope: profile ONNX Runtime over a window of your choice, and read what it found.
 *
 * A call that can fail returns a status and fills `err`, which may be NULL. On failure `*out` is
 * NULL. Nothing here prints or exits. Every call is safe from any thread, but a handle must not be
 * used while or after it is closed. Each `_close` accepts NULL. Text is UTF-8, also in paths on
 * Windows. docs/api.md is the guide. */
#ifndef ORTSCOPE_H
#define ORTSCOPE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* On Windows the same declarations serve the DLL and the static library. */
#ifdef _WIN32
#define ORTSCOPE_API
#else
#define ORTSCOPE_API __attribute__((visibility("default")))
#endif

/* ONNX Runtime's own types. Its header is not needed here. */
struct OrtApi;
struct OrtApiBase;
struct OrtSession;

typedef enum {
    ORTSCOPE_OK = 0,
    ORTSCOPE_USAGE = 1,     /* the call itself is wrong */
    ORTSCOPE_BAD_INPUT = 2, /* a file cannot be read or written */
    ORTSCOPE_RUNTIME = 3,   /* ONNX Runtime cannot do it */
    ORTSCOPE_NO_MEMORY = 4
} ortscope_status;

/* Says where, what, and what to do next. */
typedef struct {
    char message[2048];
} ortscope_error;

typedef struct ortscope_model ortscope_model;
typedef struct ortscope_window ortscope_window;
typedef struct ortscope_trace ortscope_trace;
typedef struct ortscope_report ortscope_report;

/* Such as "0.1.0". */
ORTSCOPE_API const char *ortscope_version(void);

/* ---- Capturing ---- */

/* Gives a table to use in place of `base->GetApi(...)`, through which ortscope sees sessions being
 * created, run and released. Make all ONNX Runtime calls through it: in C++, pass it to
 * Ort::InitApi. It serves every API version, and lasts as long as the process. A process can wrap
 * one ONNX Runtime library. On Windows, this call is also what lets `ortscope record` see a
 * program that is not Python. */
ORTSCOPE_API ortscope_status ortscope_ort_wrap(const struct OrtApiBase *base,
                                               const struct OrtApi **out, ortscope_error *err);

/* A model is a set of sessions that are profiled together, such as an encoder and a decoder. */
ORTSCOPE_API ortscope_status ortscope_model_create(ortscope_model **out, ortscope_error *err);

/* Adds a session that was created through the wrapped table, also while a window is open. `label`
 * is copied; NULL takes the name of its file. A session belongs to one model, and leaves it when
 * it is released. */
ORTSCOPE_API ortscope_status ortscope_model_add_session(ortscope_model *model,
                                                        struct OrtSession *session,
                                                        const char *label, ortscope_error *err);

/* Its sessions go on running, and a window that is open on it goes on until it is ended. */
ORTSCOPE_API void ortscope_model_close(ortscope_model *model);

/* Opens a window. It holds each run of the model's sessions that starts, on any thread, before the
 * window is ended. Windows may overlap: a run is then in each. */
ORTSCOPE_API ortscope_status ortscope_window_start(ortscope_model *model, ortscope_window **out,
                                                   ortscope_error *err);

/* Ends this window and no other, waits for its runs that are in flight, and frees it, on failure
 * too. `*out` gets one trace of all the sessions; pass NULL for `out` to discard it. */
ORTSCOPE_API ortscope_status ortscope_window_end(ortscope_window *window, ortscope_trace **out,
                                                 ortscope_error *err);

/* ---- Reading ---- */

/* Reads any file that `ortscope report` does. A file that is cut off succeeds, with a note. */
ORTSCOPE_API ortscope_status ortscope_trace_open(const char *path, ortscope_trace **out,
                                                 ortscope_error *err);

/* Writes the trace's file to `path`, atomically. That file may have been removed since it was
 * opened, but must not have been a pipe. */
ORTSCOPE_API ortscope_status ortscope_trace_save(const ortscope_trace *trace, const char *path,
                                                 ortscope_error *err);

ORTSCOPE_API void ortscope_trace_close(ortscope_trace *trace);

/* Set `size` to the struct's size, and leave what you do not need zero. */
typedef struct {
    size_t size;
    const char *model;  /* as --model: the file that was profiled */
    const char *select; /* as --select: "steady", "all" or "A-B" */
    const char *by;     /* as --by: the tables that text, Markdown and CSV show */
    size_t top;         /* as --top, with SIZE_MAX for all */
} ortscope_report_options;

/* Analyses a trace, as `ortscope report` does. `options` may be NULL. The report needs nothing of
 * the trace afterwards. */
ORTSCOPE_API ortscope_status ortscope_report_create(const ortscope_trace *trace,
                                                    const ortscope_report_options *options,
                                                    ortscope_report **out, ortscope_error *err);

/* Tables and columns have the names of the JSON (docs/json.md), such as "ops" and "self_us", or
 * "findings" and "rule". A section that is one object has one row, and "notes" has the column
 * "note". A member of a nested object is a column such as "remedy.kind". Texts live as long as the
 * report. An unknown table has no rows and no columns. */
ORTSCOPE_API size_t ortscope_report_rows(const ortscope_report *report, const char *table);

/* The name of a column, counted from 0, or NULL past the last. */
ORTSCOPE_API const char *ortscope_report_column(const ortscope_report *report, const char *table,
                                                size_t index);

/* A number, or a flag as 0 or 1. Times are in microseconds. NaN if it is unknown or no number. */
ORTSCOPE_API double ortscope_report_number(const ortscope_report *report, const char *table,
                                           size_t row, const char *column);

/* A text, for `item` 0, or one item of a list. NULL if it is unknown, or past the last. */
ORTSCOPE_API const char *ortscope_report_text(const ortscope_report *report, const char *table,
                                              size_t row, const char *column, size_t item);

/* Renders it in any format of --format, such as "text" or "json". The caller frees `*out` with
 * ortscope_text_free. Except on Windows, free() does the same. */
ORTSCOPE_API ortscope_status ortscope_report_render(const ortscope_report *report,
                                                    const char *format, char **out,
                                                    ortscope_error *err);

/* Accepts NULL. */
ORTSCOPE_API void ortscope_text_free(char *text);

ORTSCOPE_API void ortscope_report_close(ortscope_report *report);

#ifdef __cplusplus
}
#endif

#endif
