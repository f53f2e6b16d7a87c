/* Turns texts into token ids, with Hugging Face's `tokenizers` in a Python process. */
#ifndef OSC_RUNTIME_TOKENIZER_H
#define OSC_RUNTIME_TOKENIZER_H

#include "runtime/workspace.h"

/* Fetched if the active Python has none. The last release before 1.0 also runs on Python 3.9. */
#define OSC_PINNED_TOKENIZERS "0.22.2"

typedef OSC_ARRAY(osc_ints) osc_token_lists;

/* Gives the ids of each text, never padded or truncated. `path` is a tokenizer.json. With
 * `adds_special_tokens`, they include those that the tokenizer puts around a text. The result lives
 * in the workspace. */
osc_status osc_tokenize(osc_workspace *workspace, const char *path, const osc_texts *texts,
                        bool adds_special_tokens, osc_token_lists *out, osc_error *err);

#endif
