/* Splits options into the two lists that ORT's and genai's calls take. */
#include "runtime/worker/state.h"

osc_pairs osc_split_pairs(osc_arena *arena, const osc_texts *entries)
{
    osc_pairs pairs = {0};
    for (size_t i = 0; i < entries->len; i++) {
        osc_str key = {entries->at[i], strcspn(entries->at[i], "=")};
        const char *value = key.at + key.len + (key.at[key.len] == '=');
        if (OSC_PUSH(arena, pairs.values, value))
            OSC_PUSH(arena, pairs.keys, osc_str_copy(arena, key));
    }
    return pairs;
}
