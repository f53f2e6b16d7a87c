/* Formats error messages. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void osc_error_set(osc_error *err, const char *format, ...)
{
    osc_error fresh;
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, args);
    va_end(args);
    *err = fresh;
}
