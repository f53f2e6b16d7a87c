/* Compares release numbers piece by piece. */
#include "base/version.h"

#include "base/text.h"

/* The digits at the start of `text`, without leading zeros. */
static osc_str number_at(const char *text)
{
    text += strspn(text, "0");
    return (osc_str){text, strspn(text, "0123456789")};
}

int osc_version_compare(const char *a, const char *b)
{
    for (;;) {
        if (osc_is_digit(*a) && osc_is_digit(*b)) {
            osc_str x = number_at(a), y = number_at(b);
            int order = x.len == y.len ? memcmp(x.at, y.at, x.len) : x.len < y.len ? -1 : 1;
            if (order)
                return order;
            a = x.at + x.len;
            b = y.at + y.len;
        } else if (*a != *b || !*a) {
            return (unsigned char)*a - (unsigned char)*b;
        } else {
            a++, b++;
        }
    }
}
