/* A real ONNX Runtime (FAULTY_REAL) with one part replaced, as FAULTY_MODE says:
 *   crash, hang   in Run
 *   tensorrt      accepts TensorRT, gives it no node, and logs its options to FAULTY_LOG
 *   ancient       claims to be release 1.12
 *   plain         nothing but what follows
 * It also accepts MIGraphX in the way of builds before 1.23, and logs that. In any mode:
 *   FAULTY_VERSION      the release that it claims to be
 *   FAULTY_DEFAULT      KEY=VALUE, a config entry that all session options start with
 *   FAULTY_SLOW_UNLESS  KEY=VALUE; each run sleeps without that config entry, provider option or
 *                       number of `threads`
 *   FAULTY_COSTS        OP=MS ...; each run sleeps for that long if a small model has that operator
 * A file of a variable's name beside the library takes its place, so that copies can differ. */
#include "ort/abi.h"

#include <dlfcn.h>
#include <libgen.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SLOT(slot, since, result, name, ...) SLOT_##name = (slot),
enum { OSC_ORT_CALLS(SLOT) SLOT_COUNT = 419 };

typedef void (*any_call)(void);
typedef struct {
    const any_call *(*GetApi)(uint32_t);
    const char *(*GetVersionString)(void);
} api_base;

static any_call table[SLOT_COUNT], real[SLOT_COUNT];

static char mode[64], real_path[4096], version[64], own_default[256], cure[256];
static char engine_folder[4096]; /* until the first run, when TensorRT would read it */
static bool cured;
static unsigned cost_ms; /* of the latest model */

static void read_setting(const char *name, char *out, int size)
{
    Dl_info self;
    char library[4096], path[4200];
    dladdr(table, &self);
    snprintf(library, sizeof library, "%s", self.dli_fname);
    snprintf(path, sizeof path, "%s/%s", dirname(library), name);
    FILE *file = fopen(path, "r");
    if (!file || !fgets(out, size, file))
        snprintf(out, (size_t)size, "%s", getenv(name) ? getenv(name) : "");
    if (file)
        fclose(file);
}

static void notice(const char *key, const char *value)
{
    char pair[sizeof cure];
    snprintf(pair, sizeof pair, "%s=%s", key, value);
    cured |= strcmp(pair, cure) == 0;
}

typedef OrtStatus *config_call(OrtSessionOptions *, const char *, const char *);
typedef OrtStatus *threads_call(OrtSessionOptions *, int);
typedef OrtStatus *create_call(OrtSessionOptions **);
typedef OrtStatus *run_call(void *, void *, void *, void *, size_t, void *, size_t, void *);
typedef OrtStatus *bound_call(void *, void *, void *);

static OrtStatus *add_config(OrtSessionOptions *options, const char *key, const char *value)
{
    notice(key, value);
    return ((config_call *)real[SLOT_AddSessionConfigEntry])(options, key, value);
}

static OrtStatus *create_options(OrtSessionOptions **out)
{
    OrtStatus *status = ((create_call *)real[SLOT_CreateSessionOptions])(out);
    char key[sizeof own_default], value[sizeof own_default];
    return !status && sscanf(own_default, "%255[^=]=%255s", key, value) == 2
               ? add_config(*out, key, value)
               : status;
}

static OrtStatus *set_threads(OrtSessionOptions *options, int count)
{
    char text[16];
    snprintf(text, sizeof text, "%d", count);
    notice("threads", text);
    return ((threads_call *)real[SLOT_SetIntraOpNumThreads])(options, count);
}

static bool has_operator(const char *path, const char *op)
{
    static char bytes[1 << 16];
    char field[80];
    int length = snprintf(field, sizeof field, "\x22%c%s", (int)strlen(op), op);
    FILE *file = fopen(path, "rb");
    size_t size = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    if (file)
        fclose(file);
    for (size_t i = 0; i + (size_t)length <= size; i++)
        if (memcmp(bytes + i, field, (size_t)length) == 0)
            return true;
    return false;
}

typedef OrtStatus *session_call(void *, const char *, void *, void *);

static OrtStatus *create_session(void *env, const char *path, void *options, void *out)
{
    char costs[256], op[64];
    read_setting("FAULTY_COSTS", costs, sizeof costs);
    cost_ms = 0;
    char *rest = costs;
    for (int used; sscanf(rest, " %63[^=]=%n", op, &used) == 1;) {
        unsigned ms = (unsigned)strtoul(rest + used, &rest, 10);
        cost_ms += has_operator(path, op) ? ms : 0;
    }
    return ((session_call *)real[SLOT_CreateSession])(env, path, options, out);
}

static int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* The sleep grows with the run, so that the slowdown is manyfold on a busy machine too. */
static OrtStatus *dawdle(int64_t start_us, OrtStatus *status)
{
    if (*cure && !cured)
        usleep((useconds_t)(20000 + 2 * (now_us() - start_us)));
    if (cost_ms)
        usleep(1000 * cost_ms);
    return status;
}

static OrtStatus *run(void *session, void *options, void *names, void *inputs, size_t count,
                      void *output_names, size_t output_count, void *outputs)
{
    int64_t start_us = now_us();
    return dawdle(start_us, ((run_call *)real[SLOT_Run])(session, options, names, inputs, count,
                                                         output_names, output_count, outputs));
}

static void record(const char *what, const char *key, const char *value)
{
    notice(key, value);
    if (!getenv("FAULTY_LOG"))
        return;
    FILE *log = fopen(getenv("FAULTY_LOG"), "a");
    fprintf(log, "%s %s=%s\n", what, key, value);
    fclose(log);
}

/* A path is logged with its links resolved, since it is gone when a test reads the log. */
static void record_path(const char *what, const char *key, const char *value)
{
    char path[4096];
    record(what, key, *value == '/' && realpath(value, path) ? path : value);
}

static OrtStatus *run_bound(void *session, void *options, void *binding)
{
    if (*engine_folder)
        record_path("run", "engines", engine_folder);
    *engine_folder = 0;
    int64_t start_us = now_us();
    return dawdle(start_us, ((bound_call *)real[SLOT_RunWithBinding])(session, options, binding));
}

static OrtStatus *crash(void)
{
    fprintf(stderr, "about to fail in a kernel\n");
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
    return NULL;
}

static OrtStatus *hang(void)
{
    while (pause())
        continue;
    return NULL;
}

typedef OrtStatus *update_call(void *, osc_ort_names, osc_ort_names, size_t);

static OrtStatus *update_cuda(void *options, osc_ort_names keys, osc_ort_names values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        record("cuda", keys[i], values[i]);
    return ((update_call *)real[SLOT_UpdateCUDAProviderOptions])(options, keys, values, count);
}

static OrtStatus *update_tensorrt(void *options, osc_ort_names keys, osc_ort_names values,
                                  size_t count)
{
    for (size_t i = 0; i < count; i++) {
        record_path("tensorrt", keys[i], values[i]);
        if (strcmp(keys[i], "trt_engine_cache_path") == 0)
            snprintf(engine_folder, sizeof engine_folder, "%s", values[i]);
    }
    return NULL;
}

static OrtStatus *append_tensorrt(void)
{
    record("append", "provider", "tensorrt");
    return NULL;
}

static OrtStatus *do_nothing(void)
{
    return NULL;
}

OrtStatus *OrtSessionOptionsAppendExecutionProvider_MIGraphX(OrtSessionOptions *options, int device)
{
    record("migraphx", "device_id", (char[]){(char)('0' + device), 0});
    return NULL;
}

static const any_call *get_api(uint32_t number)
{
    return table;
}

static const char *claimed(void)
{
    return *version ? version : "1.12.1";
}

const api_base *OrtGetApiBase(void)
{
    static api_base base;
    read_setting("FAULTY_MODE", mode, sizeof mode);
    read_setting("FAULTY_REAL", real_path, sizeof real_path);
    read_setting("FAULTY_VERSION", version, sizeof version);
    read_setting("FAULTY_DEFAULT", own_default, sizeof own_default);
    read_setting("FAULTY_SLOW_UNLESS", cure, sizeof cure);
    const api_base *(*get_base)(void) =
        (const api_base *(*)(void))dlsym(dlopen(real_path, RTLD_NOW), "OrtGetApiBase");
    base = (api_base){get_api, get_base()->GetVersionString};
    memcpy(real, get_base()->GetApi(24), sizeof real);
    memcpy(table, real, sizeof table);
    table[SLOT_CreateSessionOptions] = (any_call)create_options;
    table[SLOT_CreateSession] = (any_call)create_session;
    table[SLOT_AddSessionConfigEntry] = (any_call)add_config;
    table[SLOT_SetIntraOpNumThreads] = (any_call)set_threads;
    table[SLOT_UpdateCUDAProviderOptions] = (any_call)update_cuda;
    table[SLOT_Run] = (any_call)run;
    table[SLOT_RunWithBinding] = (any_call)run_bound;
    if (!*mode || *version || strcmp(mode, "ancient") == 0)
        base.GetVersionString = claimed;
    if (strcmp(mode, "crash") == 0 || strcmp(mode, "hang") == 0) {
        table[SLOT_Run] = strcmp(mode, "crash") == 0 ? (any_call)crash : (any_call)hang;
    } else if (strcmp(mode, "tensorrt") == 0) {
        table[SLOT_CreateTensorRTProviderOptions] = (any_call)do_nothing;
        table[SLOT_UpdateTensorRTProviderOptions] = (any_call)update_tensorrt;
        table[SLOT_SessionOptionsAppendExecutionProvider_TensorRT_V2] = (any_call)append_tensorrt;
        table[SLOT_ReleaseTensorRTProviderOptions] = (any_call)do_nothing;
    }
    return &base;
}
