/* The texts and the ids pass through files, so that neither their number nor their size matters. */
#include "runtime/tokenizer.h"

#include "io/file.h"
#include "io/protection.h"
#include "io/writer.h"
#include "os/environment.h"
#include "os/process.h"
#include "runtime/runtimes.h"

/* Reads texts that each end with a NUL. Writes each one's count and ids, as 64-bit integers. From
 * release 1.0 on, a tokenizer has to be compiled before it encodes. The current folder, which may
 * be a model's, leaves the path before anything is imported. */
static const char script[] =
    "import sys\n"
    "package, path, special, source, target = sys.argv[1:]\n"
    "sys.path[:] = filter(None, [package, *sys.path])\n"
    "try:\n"
    "    import array\n"
    "    from tokenizers import Tokenizer\n"
    "    tokenizer = Tokenizer.from_file(path)\n"
    "    if hasattr(tokenizer, 'compile'):\n"
    "        tokenizer.padding = tokenizer.truncation = None\n"
    "        tokenizer = tokenizer.compile()\n"
    "    else:\n"
    "        tokenizer.no_padding()\n"
    "        tokenizer.no_truncation()\n"
    "    with open(source, 'rb') as texts, open(target, 'wb') as out:\n"
    "        for text in texts.read().split(b'\\0')[:-1]:\n"
    "            text = text.decode(errors='replace')\n"
    "            ids = tokenizer.encode(text, add_special_tokens=bool(special)).ids\n"
    "            array.array('q', [len(ids), *ids]).tofile(out)\n"
    "except Exception as error:\n"
    "    sys.exit(str(error))\n";

/* `*out` is the folder to import it from, which is empty if Python finds the package itself. */
static osc_status find_package(osc_workspace *workspace, const char **out, osc_error *err)
{
    *out = "";
    if (!osc_program_exists("python3"))
        return OSC_FAIL(err, OSC_RUNTIME,
                        "tokenizing needs python3, which is not installed; install it, or pass "
                        "--prompt-ids");
    if (osc_python_package(workspace, "tokenizers"))
        return OSC_OK;
    const char *cache = osc_cache_folder(&workspace->arena, "tokenizers");
    if (!cache)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "there is no home folder to keep the tokenizers package in; set "
                        "ORTSCOPE_CACHE, or install it with pip");
    *out = osc_arena_printf(&workspace->arena, "%s/" OSC_PINNED_TOKENIZERS, cache);
    return osc_is_folder(*out) ? OSC_OK
                               : osc_tokenizers_fetch(workspace, OSC_PINNED_TOKENIZERS, *out, err);
}

static osc_status write_texts(const char *path, const osc_texts *texts, osc_error *err)
{
    osc_writer writer;
    OSC_TRY(osc_writer_open(&writer, path, err));
    for (size_t i = 0; i < texts->len; i++)
        osc_writer_add(&writer, (osc_str){texts->at[i], strlen(texts->at[i]) + 1});
    return osc_writer_finish(&writer, OSC_OK, err);
}

static osc_status read_ids(osc_arena *arena, const char *path, size_t texts, osc_token_lists *out,
                           osc_error *err)
{
    osc_str bytes;
    OSC_TRY(osc_file_map(path, SIZE_MAX, &bytes, err));
    size_t count = bytes.len / sizeof(int64_t);
    int64_t *numbers = osc_arena_copy(arena, bytes.at, bytes.len);
    osc_file_unmap(bytes);
    for (size_t at = 0; numbers && at < count && (size_t)numbers[at] < count - at;) {
        size_t length = (size_t)numbers[at];
        OSC_PUSH(arena, *out, (osc_ints){.at = numbers + at + 1, .len = length, .cap = length});
        at += 1 + length;
    }
    OSC_TRY(osc_arena_status(arena, err));
    if (out->len != texts)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "%s: is cut short; set TMPDIR to a folder with free space", path);
    return OSC_OK;
}

osc_status osc_tokenize(osc_workspace *workspace, const char *path, const osc_texts *texts,
                        bool adds_special_tokens, osc_token_lists *out, osc_error *err)
{
    *out = (osc_token_lists){0};
    const char *package, *source, *target, *log;
    osc_protect_input(path);
    OSC_TRY(find_package(workspace, &package, err));
    OSC_TRY(osc_workspace_path(workspace, ".texts", &source, err));
    OSC_TRY(osc_workspace_path(workspace, ".ids", &target, err));
    OSC_TRY(osc_workspace_path(workspace, ".log", &log, err));
    OSC_TRY(write_texts(source, texts, err));
    const char *special = adds_special_tokens ? "yes" : "";
    const char *argv[] = {"python3", "-B", "-W",    "ignore", "-c",   script,
                          package,   path, special, source,   target, NULL};
    osc_process_spec spec = {.argv = argv, .output_path = log};
    bool has_run = osc_process_run(&spec, workspace->timeout_ns, workspace->task);
    OSC_TRY(osc_task_check(workspace->task, err));
    if (!has_run)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: the tokenizers package cannot use it; copy it again from the original "
                        "model, or pass --prompt-ids\n  It says: %s",
                        path, osc_workspace_last_words(workspace, log));
    return read_ids(&workspace->arena, target, texts->len, out, err);
}
