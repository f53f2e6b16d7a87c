/* Parses the choice of the tables to show. */
#include "report/views/views.h"

OSC_PARSER(osc_parse_by)
{
    /* In the order of osc_by. */
    static const char *const tables[] = {"op ops operator",
                                         "node nodes",
                                         "module modules",
                                         "provider providers",
                                         "kernel kernels",
                                         "run runs",
                                         "memory",
                                         "input inputs",
                                         "finding findings",
                                         "work",
                                         "graph",
                                         "attention",
                                         "load"};
    do {
        osc_str word = {text, strcspn(text, ",")};
        unsigned bits = osc_str_among(word, "all") ? ~0U : 0;
        for (size_t i = 0; i < OSC_COUNT_OF(tables); i++)
            bits |= osc_str_among(word, tables[i]) ? 1U << i : 0;
        if (!bits)
            return OSC_EXPECTED("some of finding, op, node, module, provider, kernel, work, graph, "
                                "attention, run, load, memory, input, or all");
        *(unsigned *)target |= bits;
        text += word.len;
    } while (*text++);
    return OSC_OK;
}
