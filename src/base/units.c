/* Rounds and labels quantities. */
#include "base/units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const osc_shown unknown = {"unknown"};

static int decimals(double value)
{
    double size = fabs(value);
    return size == 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : size >= 0.9995 ? 2 : 3;
}

static osc_shown scaled(double value, const char *const *units, size_t unit_count)
{
    if (!isfinite(value))
        return unknown;
    size_t unit = 0;
    for (; unit + 1 < unit_count && fabs(value) >= 999.5; unit++)
        value /= 1000;
    osc_shown shown;
    snprintf(shown.text, sizeof shown.text, "%.*f %s", unit ? decimals(value) : 0, value,
             units[unit]);
    return shown;
}

osc_shown osc_show_time(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    return ns == 0 ? (osc_shown){"0 us"} : scaled(ns, units, 4);
}

osc_shown osc_show_bytes(double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    return scaled(bytes, units, 7);
}

osc_shown osc_show_share(double fraction)
{
    if (!isfinite(fraction))
        return unknown;
    osc_shown shown;
    snprintf(shown.text, sizeof shown.text, "%.*f%%", fabs(fraction) < 0.9995, fraction * 100);
    return shown;
}

osc_shown osc_show_number(double value)
{
    if (!isfinite(value) || value >= 999.5)
        return osc_show_count(round(value));
    osc_shown shown;
    snprintf(shown.text, sizeof shown.text, "%.*f", decimals(value), value);
    return shown;
}

osc_shown osc_show_factor(double value)
{
    if (!(value > 1e-9 && value < 0.1))
        return osc_show_number(value);
    osc_shown shown;
    snprintf(shown.text, sizeof shown.text, "%.*f", 2 - (int)floor(log10(value)), value);
    return shown;
}

osc_shown osc_show_count(double count)
{
    if (!isfinite(count))
        return unknown;
    osc_shown shown = {{0}};
    if (count < 999.5 || count > 1e18) {
        snprintf(shown.text, sizeof shown.text, "%.*f", count < 100 && count != round(count),
                 count);
        return shown;
    }
    char digits[24];
    size_t len = (size_t)snprintf(digits, sizeof digits, "%.0f", count);
    for (size_t i = 0, out = 0; i < len; i++) {
        if (i && (len - i) % 3 == 0)
            shown.text[out++] = ',';
        shown.text[out++] = digits[i];
    }
    return shown;
}

osc_shown osc_show_many(size_t count, const char *noun)
{
    osc_shown shown = osc_show_count((double)count);
    size_t len = strlen(shown.text);
    snprintf(shown.text + len, sizeof shown.text - len, " %s%s", noun, count == 1 ? "" : "s");
    return shown;
}
