/* Student's distribution, and the trimmed mean. */
#include "base/interval.h"

#include "base/constants.h"

#include <stdlib.h>

/* The probability between -t and t, where `angle` is atan(t / sqrt(freedom)). It is a finite sum
 * for whole degrees of freedom (Abramowitz and Stegun, 26.7.3 and 26.7.4). */
static double central_mass(double angle, size_t freedom)
{
    size_t odd = freedom % 2;
    double sum = 0, term = odd ? cos(angle) : 1;
    for (size_t power = odd; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cos(angle) * cos(angle) * (double)(power + 1) / (double)(power + 2);
    }
    return odd ? (angle + sin(angle) * sum) / (OSC_PI / 2) : sin(angle) * sum;
}

/* The t for which Student's distribution has `confidence` between -t and t. */
static double student_bound(double confidence, size_t freedom)
{
    double low = 0, high = OSC_PI / 2;
    for (int i = 0; i < 50; i++) {
        double middle = (low + high) / 2;
        *(central_mass(middle, freedom) < confidence ? &low : &high) = middle;
    }
    return freedom ? sqrt((double)freedom) * tan(low) : NAN;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double osc_middle(osc_numbers values)
{
    if (!values.len)
        return NAN;
    qsort(values.at, values.len, sizeof *values.at, ascending);
    return (values.at[(values.len - 1) / 2] + values.at[values.len / 2]) / 2;
}

osc_interval osc_trimmed_mean(osc_numbers values, double confidence)
{
    if (!values.len)
        return OSC_NO_INTERVAL;
    qsort(values.at, values.len, sizeof *values.at, ascending);
    size_t cut = values.len / 8, kept = values.len - 2 * cut;
    double count = (double)values.len, least = values.at[cut], most = values.at[cut + kept - 1];
    double sum = 0, squares = 0;
    for (size_t i = cut; i < cut + kept; i++)
        sum += values.at[i];
    double mean = sum / (double)kept, clamped_mean = (sum + (double)cut * (least + most)) / count;
    for (size_t i = 0; i < values.len; i++)
        squares += pow(fmin(fmax(values.at[i], least), most) - clamped_mean, 2);
    double reach =
        student_bound(confidence, kept - 1) * sqrt(squares / (count - 1) * count) / (double)kept;
    return (osc_interval){mean, mean - reach, mean + reach};
}
