/* The list of formats. */
#include "report/render/render.h"

#include "os/path.h"

static const osc_format *const formats[] = {&osc_format_text, &osc_format_json, &osc_format_csv,
                                            &osc_format_markdown, &osc_format_html};

static const osc_format *format_named(const char *name)
{
    for (size_t i = 0; i < OSC_COUNT_OF(formats); i++)
        if (osc_same(formats[i]->name, name))
            return formats[i];
    return NULL;
}

const osc_format *osc_format_of_path(const char *path)
{
    const char *extension = strrchr(osc_basename(path), '.');
    for (size_t i = 0; extension && i < OSC_COUNT_OF(formats); i++)
        if (osc_among(extension, formats[i]->extensions))
            return formats[i];
    return NULL;
}

OSC_PARSER(osc_parse_format)
{
    const osc_format **format = target;
    *format = format_named(osc_same(text, "md") ? "markdown" : text);
    return *format ? OSC_OK : OSC_EXPECTED("text, json, csv, markdown or html");
}
