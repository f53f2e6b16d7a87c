/* Output formats. Each renders any report, and keeps names from files as text. */
#ifndef OSC_REPORT_RENDER_RENDER_H
#define OSC_REPORT_RENDER_RENDER_H

#include "base/parse.h"
#include "base/printable.h"
#include "report/report.h"

/* For output that goes to no terminal. */
enum { OSC_USUAL_WIDTH = 100 };

typedef struct {
    size_t width; /* of the terminal, in columns */
    bool colour;
} osc_style;

typedef struct {
    const char *name;
    const char *extensions; /* such as ".md .markdown" */
    void (*render)(const osc_report *report, const osc_style *style, osc_buf *out);
} osc_format;

extern const osc_format osc_format_text, osc_format_json, osc_format_csv, osc_format_markdown,
    osc_format_html;

osc_value_parser osc_parse_format; /* const osc_format * */

const osc_format *osc_format_of_path(const char *path);

#endif
