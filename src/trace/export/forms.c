/* The list of forms. */
#include "trace/export/export.h"

#include "os/path.h"

static const osc_export_form *const forms[] = {&osc_form_speedscope, &osc_form_perfetto,
                                               &osc_form_csv, &osc_form_jsonl};

const osc_export_form *osc_export_form_named(const char *name)
{
    for (size_t i = 0; i < OSC_COUNT_OF(forms); i++)
        if (osc_same(forms[i]->name, name))
            return forms[i];
    return NULL;
}

const osc_export_form *osc_export_form_of_path(const char *path)
{
    const char *end = path + strlen(path) - (osc_ends(path, ".gz") ? strlen(".gz") : 0);
    for (const char *dot = strchr(osc_basename(path), '.'); dot && dot < end;
         dot = strchr(dot + 1, '.'))
        for (size_t i = 0; i < OSC_COUNT_OF(forms); i++)
            if (osc_str_among((osc_str){dot, (size_t)(end - dot)}, forms[i]->endings))
                return forms[i];
    return NULL;
}
