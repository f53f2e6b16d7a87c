/* Takes an input as two texts with a NUL between them, and gives them to all that reads paths and
 * ONNX Runtime's messages. No file is opened. */
#include "readers.h"

#include "base/printable.h"
#include "os/path.h"
#include "os/shell.h"
#include "runtime/refusal.h"

#include <stdlib.h>

void read_names(const fuzz_input *in, osc_arena *arena, osc_error *err)
{
    (void)err;
    const char *both = osc_str_copy(arena, in->bytes);
    size_t first_len = strlen(both);
    const char *folder = osc_str_copy(arena, (osc_str){both, first_len});
    const char *name = both + first_len + (first_len < in->bytes.len);
    const char *path = osc_path_join(arena, folder, name);
    osc_path_beside(arena, osc_path_trim(arena, folder), name);
    osc_path_is_absolute(folder);
    osc_path_ends(folder, name);
    osc_path_list_split(arena, folder);
    osc_shell_quote(arena, folder);
    osc_shell_word(arena, name);
    osc_printable(arena, folder, false);
    osc_refusal_gist(arena, folder);
    bool escapes = osc_path_escapes(name);
    if (*folder && !escapes && !osc_path_below(path, folder))
        abort();
}
