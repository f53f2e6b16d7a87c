/* Decides whether a run is in the window, and encodes the entries of the journal. */
#include "trace/spool.h"

bool osc_shared_window_admits(const osc_shared_window *shared_window, uint64_t run, int64_t now_ns)
{
    return shared_window->open && run >= shared_window->first && run <= shared_window->last &&
           now_ns >= shared_window->from_ns && now_ns < shared_window->until_ns &&
           shared_window->admitted < shared_window->most_runs;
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
