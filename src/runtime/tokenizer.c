/* The texts and the ids pass through files, so that neither their number nor their size matters. */
#include "runtime/tokenizer.h"

#include "io/file.h"
#include "io/protection.h"
#include "io/writer.h"
#include "os/environment.h"
#include "os/process.h"
#include "runtime/runtimes.h"

/* Converts between the two kinds of file that `osc_tokenize_file` describes. From release 1.0 on, a
 * tokenizer has to be compiled before it encodes, and takes a pair as one argument. The current
 * folder, which may be a model's, leaves the path before anything is imported. */
static const char script[] =
    "import sys\n"
    "package, path, job, source, target = sys.argv[1:]\n"
    "sys.path[:] = filter(None, [package, *sys.path])\n"
    "def encode(source, out):\n"
    "    rest = b''\n"
    "    for piece in iter(lambda: source.read(1 << 16), b''):\n"
    "        *texts, rest = (rest + piece).split(b'\\0')\n"
    "        for text in texts:\n"
    "            text = text.decode(errors='replace')\n"
    "            parts = text.split('\\t', 1) if job == 'pairs' else [text]\n"
    "            parts = [parts] if is_compiled and len(parts) == 2 else parts\n"
    "            got = tokenizer.encode(*parts, add_special_tokens=job != 'plain')\n"
    "            for ids in [got.ids, got.type_ids] if job == 'pairs' else [got.ids]:\n"
    "                array.array('q', [len(ids), *ids]).tofile(out)\n"
    "def decode(source, out):\n"
    "    for count in iter(lambda: source.read(8), b''):\n"
    "        ids = array.array('q', source.read(8 * array.array('q', count)[0]))\n"
    "        out.write(tokenizer.decode(list(ids)).replace('\\0', '').encode() + b'\\0')\n"
    "try:\n"
    "    import array\n"
    "    from tokenizers import Tokenizer\n"
    "    tokenizer = Tokenizer.from_file(path)\n"
    "    is_compiled = hasattr(tokenizer, 'compile')\n"
    "    if is_compiled:\n"
    "        tokenizer.padding = tokenizer.truncation = None\n"
    "        tokenizer = tokenizer.compile()\n"
    "    else:\n"
    "        tokenizer.no_padding()\n"
    "        tokenizer.no_truncation()\n"
    "    with open(source, 'rb') as given, open(target, 'wb') as out:\n"
    "        (decode if job == 'decode' else encode)(given, out)\n"
    "except Exception as error:\n"
    "    sys.exit(str(error))\n";

/* The timeout is allowed once more for each of these, which takes some 10 seconds. */
enum { BYTES_PER_TIMEOUT = 10 * 1000 * 1000 };

/* `*out` is the folder to import it from, which is empty if Python finds the package itself. */
static osc_status find_package(osc_workspace *workspace, const char **out, osc_error *err)
{
    *out = "";
    if (!osc_program_exists(OSC_PYTHON))
        return OSC_FAIL(err, OSC_RUNTIME,
                        "tokenizing needs " OSC_PYTHON
                        ", which is not installed; install it, or pass ids "
                        "with --prompt-ids or in .npz files");
    if (osc_python_package(workspace, "tokenizers"))
        return OSC_OK;
    const char *cache = osc_cache_folder(&workspace->arena, "tokenizers");
    if (!cache)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "there is no home folder to keep the tokenizers package in; set "
                        "ORTSCOPE_CACHE, or install it with pip");
    *out = osc_path_join(&workspace->arena, cache, OSC_PINNED_TOKENIZERS);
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

static osc_status run_script(osc_workspace *workspace, const char *path, const char *job,
                             const char *source, const char *target, osc_error *err)
{
    const char *package, *log;
    osc_protect_input(path);
    OSC_TRY(find_package(workspace, &package, err));
    OSC_TRY(osc_workspace_path(workspace, ".log", &log, err));
    const char *argv[] = {OSC_PYTHON, "-B", "-Xutf8", "-W",   "ignore", "-c", script,
                          package,    path, job,      source, target,   NULL};
    osc_process_spec spec = {.argv = argv, .output_path = log};
    double timeouts = 1 + (double)osc_file_size(source) / BYTES_PER_TIMEOUT;
    double timeout_ns = OSC_MIN((double)workspace->timeout_ns * timeouts, 0x1p62);
    bool has_run = osc_process_run(&spec, (int64_t)timeout_ns, workspace->task);
    OSC_TRY(osc_task_check(workspace->task, err));
    if (!has_run)
        return OSC_FAIL(err, OSC_BAD_INPUT,
                        "%s: the tokenizers package cannot use it; copy it again from the original "
                        "model, or pass ids with --prompt-ids or in .npz files\n  It says: %s",
                        path, osc_workspace_last_words(workspace, log));
    return OSC_OK;
}

osc_status osc_tokenize_file(osc_workspace *workspace, const char *path, const char *source,
                             bool holds_pairs, const char *target, osc_error *err)
{
    return run_script(workspace, path, holds_pairs ? "pairs" : "special", source, target, err);
}

bool osc_next_token_list(osc_str *rest, osc_ints *out)
{
    size_t left = rest->len / sizeof(int64_t);
    int64_t *numbers = (int64_t *)(void *)rest->at;
    if (!left || (size_t)numbers[0] >= left)
        return false;
    *out = (osc_ints){.at = numbers + 1, .len = (size_t)numbers[0], .cap = (size_t)numbers[0]};
    *rest = osc_str_span((const char *)(out->at + out->len), rest->at + rest->len);
    return true;
}

static osc_status read_whole(osc_arena *arena, const char *path, osc_str *out, osc_error *err)
{
    osc_str bytes;
    OSC_TRY(osc_file_map(path, SIZE_MAX, &bytes, err));
    *out = (osc_str){osc_arena_copy(arena, bytes.at, bytes.len), bytes.len};
    osc_file_unmap(bytes);
    return osc_arena_status(arena, err);
}

static osc_status check_whole(const osc_arena *arena, const char *path, bool is_whole,
                              osc_error *err)
{
    OSC_TRY(osc_arena_status(arena, err));
    if (!is_whole)
        return OSC_FAIL(err, OSC_RUNTIME,
                        "%s: is cut short; set TMPDIR to a folder with free space", path);
    return OSC_OK;
}

osc_status osc_tokenize(osc_workspace *workspace, const char *path, const osc_texts *texts,
                        bool adds_special_tokens, osc_token_lists *out, osc_error *err)
{
    *out = (osc_token_lists){0};
    const char *source, *target;
    osc_str rest;
    OSC_TRY(osc_workspace_path(workspace, ".texts", &source, err));
    OSC_TRY(osc_workspace_path(workspace, ".ids", &target, err));
    OSC_TRY(write_texts(source, texts, err));
    OSC_TRY(run_script(workspace, path, adds_special_tokens ? "special" : "plain", source, target,
                       err));
    OSC_TRY(read_whole(&workspace->arena, target, &rest, err));
    for (osc_ints ids; osc_next_token_list(&rest, &ids);)
        OSC_PUSH(&workspace->arena, *out, ids);
    return check_whole(&workspace->arena, target, out->len == texts->len, err);
}

static osc_status write_lists(const char *path, const osc_token_lists *lists, osc_error *err)
{
    osc_writer writer;
    OSC_TRY(osc_writer_open(&writer, path, err));
    for (size_t i = 0; i < lists->len; i++) {
        const osc_ints *ids = &lists->at[i];
        int64_t count = (int64_t)ids->len;
        osc_writer_add(&writer, (osc_str){(const char *)&count, sizeof count});
        if (count)
            osc_writer_add(&writer, (osc_str){(const char *)ids->at, ids->len * sizeof *ids->at});
    }
    return osc_writer_finish(&writer, OSC_OK, err);
}

osc_status osc_detokenize(osc_workspace *workspace, const char *path, const osc_token_lists *lists,
                          osc_texts *out, osc_error *err)
{
    *out = (osc_texts){0};
    const char *source, *target;
    osc_str texts;
    OSC_TRY(osc_workspace_path(workspace, ".ids", &source, err));
    OSC_TRY(osc_workspace_path(workspace, ".texts", &target, err));
    OSC_TRY(write_lists(source, lists, err));
    OSC_TRY(run_script(workspace, path, "decode", source, target, err));
    OSC_TRY(read_whole(&workspace->arena, target, &texts, err));
    for (size_t at = 0; at < texts.len; at += strlen(texts.at + at) + 1)
        OSC_PUSH(&workspace->arena, *out, texts.at + at);
    return check_whole(&workspace->arena, target, out->len == lists->len, err);
}
