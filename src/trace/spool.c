/* The gate's one question, and the form of a journal entry. */
#include "trace/spool.h"

bool osc_gate_admits(const osc_gate *gate, uint64_t run, int64_t now_ns)
{
    return gate->open && run >= gate->first && run <= gate->last && now_ns >= gate->from_ns &&
           now_ns < gate->until_ns && gate->admitted < gate->most_runs;
}

void osc_code_spool_entry(osc_codec *codec, osc_spool_entry *entry)
{
    uint32_t magic = OSC_SPOOL_MAGIC;
    OSC_CODE(codec, magic);
    codec->failed |= magic != OSC_SPOOL_MAGIC;
    OSC_CODE(codec, entry->is);
    osc_codec_text(codec, &entry->label);
    osc_codec_text(codec, &entry->model);
    osc_codec_text(codec, &entry->runtime);
}
