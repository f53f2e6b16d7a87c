/* What one line of QNN's CSV means, and what its names say of the model's nodes. */
#ifndef OSC_TRACE_IMPORT_QNN_ROWS_H
#define OSC_TRACE_IMPORT_QNN_ROWS_H

#include "io/table/csv.h"
#include "trace/trace.h"

typedef enum {
    OSC_QNN_ROW_NONE, /* an empty line, or a title above the headings */
    OSC_QNN_ROW_HEADINGS,
    OSC_QNN_ROW_DAMAGED,
    OSC_QNN_ROW_OF_VIEWER, /* qnn-profile-viewer has the same headings, with another meaning */
    OSC_QNN_ROW_OTHER,     /* a count, or a time that we do not use */
    OSC_QNN_ROW_LOAD,      /* of a context binary */
    OSC_QNN_ROW_FINALIZE,
    OSC_QNN_ROW_STAGE,  /* the time from one stage of a run inwards; the first is the whole run */
    OSC_QNN_ROW_CYCLES, /* of the whole graph */
    OSC_QNN_ROW_NODE,
} osc_qnn_row_kind;

/* Its texts last until the next line is read. */
typedef struct {
    osc_qnn_row_kind kind;
    bool is_root; /* otherwise it is a part of the last row that was */
    osc_qnn_stage stage;
    int64_t ns, cycles; /* each -1 unless that is its unit */
    osc_str name;
    osc_str sources; /* the ONNX nodes behind a node, with semicolons between them; optional */
} osc_qnn_row;

enum { OSC_QNN_FIELDS = 7 };

/* Set `arena` to start. */
typedef struct {
    osc_arena *arena;
    osc_csv_row csv;
    osc_buf name;
    size_t columns, at[OSC_QNN_FIELDS]; /* the column of each field, from 1; 0 if absent */
    char separator;                     /* 0 until the columns are known */
} osc_qnn_table;

osc_qnn_row osc_qnn_read_row(osc_qnn_table *table, osc_str line);

/* A name without the number that it may end with, as in "Add_3". */
osc_str osc_qnn_without_number(osc_str name);

/* The file names no operators, but exporters put them into the names of nodes. */
const char *osc_qnn_guess_operator(osc_arena *arena, osc_str name);

#endif
