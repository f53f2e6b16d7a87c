/* Formats error messages. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void osc_error_set(osc_error *err, const char *format, ...)
{
    osc_error formatted;
    va_list args;
    va_start(args, format);
    vsnprintf(formatted.message, sizeof formatted.message, format, args);
    va_end(args);
    *err = formatted;
}
