/* The file of ids has a list for each line, blank or not, after one for an empty text. That first
 * list shows which special tokens the tokenizer adds. In a file of pairs, each list is followed by
 * its token types. */
#include "experiment/text_set.h"

#include "base/intern.h"
#include "io/file.h"
#include "model/inputs/text_file.h"
#include "os/mapping.h"
#include "runtime/tokenizer.h"

enum { LISTS_PER_EVICTION = 1024 };

/* The file is named after the texts and the tokenizer, so that a command makes it only once. */
static osc_status find_ids(osc_workspace *workspace, const char *path, const char *tokenizer,
                           bool *holds_pairs, const char **out, osc_error *err)
{
    const char *texts, *draft;
    osc_str bytes;
    OSC_TRY(osc_workspace_path(workspace, ".texts", &texts, err));
    OSC_TRY(osc_workspace_path(workspace, ".ids", &draft, err));
    OSC_TRY(osc_file_map(tokenizer, SIZE_MAX, &bytes, err));
    *out = osc_arena_printf(&workspace->arena, "%s/%llx-%llx.ids", workspace->folder,
                            (unsigned long long)osc_hash(osc_str_of(path)),
                            (unsigned long long)osc_hash(bytes));
    osc_file_unmap(bytes);
    const char *of_pairs = osc_arena_printf(&workspace->arena, "%s-of-pairs", *out);
    *holds_pairs = osc_is_file(of_pairs);
    *out = *holds_pairs ? of_pairs : *out;
    if (osc_is_file(*out))
        return OSC_OK;
    osc_task_progress(workspace->task, "tokenizing %s", path);
    OSC_TRY(osc_text_file_split(path, texts, workspace->task, holds_pairs, err));
    *out = *holds_pairs ? of_pairs : *out;
    OSC_TRY(osc_tokenize_file(workspace, tokenizer, texts, *holds_pairs, draft, err));
    osc_file_remove(texts);
    int problem = osc_file_rename(draft, *out);
    return problem ? osc_file_cannot_write(*out, problem, err) : OSC_OK;
}

static bool next_text(const osc_text_set *set, osc_str *rest, osc_tokenized *out)
{
    *out = (osc_tokenized){0};
    return osc_next_token_list(rest, &out->ids) &&
           (!set->holds_pairs || osc_next_token_list(rest, &out->types));
}

osc_status osc_text_set_open(osc_workspace *workspace, osc_arena *arena, const char *path,
                             const char *tokenizer, osc_text_set *out, osc_error *err)
{
    *out = (osc_text_set){0};
    const char *ids_path;
    OSC_TRY(find_ids(workspace, path, tokenizer, &out->holds_pairs, &ids_path, err));
    OSC_TRY(osc_file_map(ids_path, SIZE_MAX, &out->mapping, err));
    out->rules = osc_text_rules_read(tokenizer);
    osc_str rest = out->mapping;
    osc_tokenized special, text;
    next_text(out, &rest, &special);
    for (uint32_t line = 1;; line++) {
        int64_t start = rest.at - out->mapping.at;
        if (!next_text(out, &rest, &text))
            break;
        if (text.ids.len > special.ids.len) {
            OSC_PUSH(arena, out->starts, start);
            OSC_PUSH(arena, out->lines, line);
        }
        if (line % LISTS_PER_EVICTION == 0)
            osc_mapping_evict(out->mapping);
    }
    OSC_TRY(osc_arena_status(arena, err));
    if (!out->starts.len)
        return OSC_FAIL(err, OSC_BAD_INPUT, "%s: holds no text; put one text on each line", path);
    return OSC_OK;
}

void osc_text_set_close(osc_text_set *set)
{
    osc_file_unmap(set->mapping);
    *set = (osc_text_set){0};
}

osc_tokenized osc_text_set_get(const osc_text_set *set, size_t index)
{
    /* Whatever the order of the requests, few pages then count as this process's memory. */
    if (osc_mix(index) % 32 == 0)
        osc_mapping_evict(set->mapping);
    osc_str first = set->mapping;
    osc_str own = osc_str_span(first.at + set->starts.at[index], first.at + first.len);
    osc_ints special = {0};
    osc_tokenized text;
    osc_next_token_list(&first, &special);
    next_text(set, &own, &text);
    while (text.closing < OSC_MIN(special.len, text.ids.len) &&
           special.at[special.len - 1 - text.closing] ==
               text.ids.at[text.ids.len - 1 - text.closing])
        text.closing++;
    return text;
}
