/* Turns texts into token ids and back, with Hugging Face's `tokenizers` in a Python process.
 * `path` is a tokenizer.json, and results live in the workspace. */
#ifndef OSC_RUNTIME_TOKENIZER_H
#define OSC_RUNTIME_TOKENIZER_H

#include "runtime/workspace.h"

/* Fetched if the active Python has none. The last release before 1.0 also runs on Python 3.9. */
#define OSC_PINNED_TOKENIZERS "0.22.2"

typedef OSC_ARRAY(osc_ints) osc_token_lists;

/* Gives the ids of each text, never padded or truncated. With `adds_special_tokens`, they include
 * those that the tokenizer puts around a text. */
osc_status osc_tokenize(osc_workspace *workspace, const char *path, const osc_texts *texts,
                        bool adds_special_tokens, osc_token_lists *out, osc_error *err);

/* The same for any number of texts, with special tokens and in constant memory. In the file
 * `source`, each text ends with a NUL. The file `target` gets each one's count and ids, as 64-bit
 * integers. With `holds_pairs`, a tab divides a text into a pair, and each list of ids is followed
 * by a list of their token types. */
osc_status osc_tokenize_file(osc_workspace *workspace, const char *path, const char *source,
                             bool holds_pairs, const char *target, osc_error *err);

/* Takes the next list off the front of such a file's mapping, which it borrows and must not change.
 * False at the end. */
bool osc_next_token_list(osc_str *rest, osc_ints *out);

/* Gives the text of each list of ids, without its special tokens. */
osc_status osc_detokenize(osc_workspace *workspace, const char *path, const osc_token_lists *lists,
                          osc_texts *out, osc_error *err);

#endif
