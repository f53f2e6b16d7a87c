/* What a model holds in its device's memory. */
#ifndef OSC_REPORT_VIEWS_DEVICE_MEMORY_H
#define OSC_REPORT_VIEWS_DEVICE_MEMORY_H

#include "report/report.h"
#include "runtime/protocol/protocol.h"

#define OSC_DEVICE_COLUMNS "device_memory_bytes,device_arena_bytes"
#define OSC_DEVICE_HEADING "On device"

/* The whole process where the driver tells, or else the arena. NaN if neither is known. */
double osc_shown_device_bytes(const osc_device_memory *memory);

/* Add the two to a row of a data table, and to a record. */
void osc_add_device_cells(osc_table *data, const osc_device_memory *memory);
void osc_add_device_fields(osc_table *record, const osc_device_memory *memory);

/* Adds the column of `osc_shown_device_bytes` to a screen table if this example of its rows has
 * that, and returns whether it did. A note says what the column leaves out. */
bool osc_add_device_column(osc_report *report, osc_table *screen, const osc_device_memory *example);

/* Adds a line, if anything is known. */
void osc_view_device_memory(osc_report *report, const osc_device_memory *memory);

/* For a command whose goal or limit is memory: says which is meant, if there is a device. */
void osc_note_host_memory(osc_report *report, const osc_setup *setup);

#endif
