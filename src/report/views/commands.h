/* The whole report of each command, from its workflow's result. */
#ifndef OSC_REPORT_VIEWS_COMMANDS_H
#define OSC_REPORT_VIEWS_COMMANDS_H

#include "report/views/views.h"
#include "workflows/bisect/bisect.h"
#include "workflows/compare/compare.h"
#include "workflows/explain/explain.h"
#include "workflows/export/export.h"
#include "workflows/generate/generate.h"
#include "workflows/profile/profile.h"
#include "workflows/record/record.h"
#include "workflows/report/report.h"
#include "workflows/runtimes/runtimes.h"
#include "workflows/tune/tune.h"

/* These use the result's analysis for scratch memory, and fail only if that runs out. */
osc_status osc_view_profile(osc_report *report, const osc_screen *screen,
                            osc_profile_result *result, osc_error *err);
osc_status osc_view_generate(osc_report *report, const osc_screen *screen,
                             osc_generate_result *result, osc_error *err);
osc_status osc_view_report(osc_report *report, const osc_screen *screen, osc_report_result *result,
                           osc_error *err);
osc_status osc_view_record(osc_report *report, const osc_screen *screen, osc_record_result *result,
                           osc_error *err);

/* Fails if the screen asks only for what no trace holds. */
osc_status osc_screen_check_for_trace(const osc_screen *screen, osc_error *err);

void osc_view_compare(osc_report *report, const osc_screen *screen,
                      const osc_compare_result *result);
void osc_view_tune(osc_report *report, const osc_screen *screen, const osc_tune_result *result);
void osc_view_export(osc_report *report, const osc_export_result *result);
void osc_view_explain(osc_report *report, const osc_explain_result *result);
void osc_view_runtimes(osc_report *report, const osc_runtimes_result *result);

/* `bug_report_path` is NULL if none will be written. */
void osc_view_bisect(osc_report *report, const osc_screen *screen, const osc_bisect_result *b,
                     const char *bug_report_path);

/* Adds the steps to reproduce to a report in Markdown. */
void osc_view_bisect_steps(osc_buf *markdown, const osc_bisect_result *b);

#endif
