/* usage: intervals all|stop
 * For each line of log ratios, prints how many were used, their interval and the verdict. With
 * `stop`, it takes them one by one until the stopping rule is met. */
#include "experiment/race_result.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    static char line[1 << 16];
    static double values[1 << 10];
    bool stops = argc > 1 && strcmp(argv[1], "stop") == 0;
    while (fgets(line, sizeof line, stdin)) {
        osc_numbers used = {values, 0, 0};
        for (char *at = line; *at != '\n' && !(stops && osc_is_settled(used, OSC_USUAL_MARGIN, 0));)
            values[used.len++] = strtod(at, &at);
        osc_interval mean = osc_trimmed_mean(used, OSC_CONFIDENCE);
        printf("%zu %.17g %.17g %.17g %s\n", used.len, mean.value, mean.low, mean.high,
               osc_verdict_name(osc_judge(osc_interval_exp(mean), OSC_USUAL_MARGIN)));
    }
    return 0;
}
