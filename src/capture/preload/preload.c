/* The library that `record` puts in LD_PRELOAD. It answers for OrtGetApiBase, whether a program
 * links against it or looks it up with dlsym. */
#include "capture/state.h"
#include "capture/table.h"
#include "trace/spool.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define ENTRY "OrtGetApiBase"

typedef const void *base_getter(void);
typedef void *symbol_finder(void *, const char *);

ORTSCOPE_API const void *OrtGetApiBase(void);
ORTSCOPE_API void ortscope_door_python(void);

static atomic_bool python_is_hooked;

static symbol_finder *real_dlsym(void)
{
    /* Its version since glibc 2.34, and before that on x86-64 and on AArch64. */
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
    static _Atomic(symbol_finder *) known;
    for (size_t i = 0; !known && i < OSC_COUNT_OF(versions); i++)
        known = __extension__(symbol_finder *) dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return known;
}

/* Also called from OrtGetApiBase, since another library's constructor may run before ours. */
__attribute__((constructor)) static void attach(void)
{
    static atomic_bool attached;
    const char *folder = getenv(OSC_SPOOL_VARIABLE);
    if (folder && !atomic_exchange(&attached, true))
        osc_capture_attach(folder);
}

/* The first runtime that the program asks for is the one that we watch. */
static _Atomic(base_getter *) watched_entry;

static base_getter *entry_in(void *handle)
{
    base_getter *entry = __extension__(base_getter *) real_dlsym()(handle, ENTRY);
    return entry == OrtGetApiBase ? NULL : entry;
}

typedef struct {
    osc_arena arena;
    osc_texts names;
} libraries;

static int list_library(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    libraries *all = context;
    OSC_PUSH(&all->arena, all->names, osc_str_copy(&all->arena, osc_str_of(object->dlpi_name)));
    return 0;
}

/* Node and Java load ORT as a private dependency of an add-on, where RTLD_NEXT does not look. */
static base_getter *find_entry(void)
{
    base_getter *entry = entry_in(RTLD_NEXT);
    libraries all = {0};
    dl_iterate_phdr(list_library, &all);
    for (size_t i = 0; !entry && i < all.names.len; i++) {
        void *handle = *all.names.at[i] ? dlopen(all.names.at[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
        if (handle && !(entry = entry_in(handle)))
            dlclose(handle);
    }
    osc_arena_free(&all.arena);
    return entry;
}

/* The wrapped table points into the library, so the program's dlclose must not unload it. */
static bool claim(base_getter *entry)
{
    base_getter *claimed = NULL;
    Dl_info library;
    if (!atomic_compare_exchange_strong(&watched_entry, &claimed, entry))
        return claimed == entry;
    if (dladdr(__extension__(void *) entry, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    return true;
}

const void *OrtGetApiBase(void)
{
    attach();
    base_getter *entry = watched_entry ? watched_entry : find_entry();
    if (!entry)
        return NULL;
    claim(entry);
    const void *wrapped;
    osc_error err;
    if (osc_table_wrap_base(entry(), &wrapped, &err) == OSC_OK)
        return wrapped;
    osc_capture_note("%s was not profiled: %s.", program_invocation_short_name, err.message);
    return entry();
}

__attribute__((noinline)) static void *find_entry_for_program(void *handle)
{
    bool searches = handle == RTLD_DEFAULT || handle == RTLD_NEXT;
    base_getter *entry = entry_in(searches ? RTLD_NEXT : handle);
    if (!entry || claim(entry))
        return entry ? __extension__(void *) OrtGetApiBase : NULL;
    osc_capture_note("%s loaded a second ONNX Runtime library, whose runs are not seen.",
                     program_invocation_short_name);
    return __extension__(void *) entry;
}

/* dlsym goes by its caller's address for RTLD_NEXT and RTLD_DEFAULT, so the call to the real one
 * must be a jump: cmake/capture.cmake always optimizes this file. */
ORTSCOPE_API void *dlsym(void *restrict handle, const char *restrict name)
{
    if (osc_same(name, ENTRY))
        return find_entry_for_program(handle);
    return real_dlsym()(handle, name);
}

/* Node and many servers handle Ctrl-C by tidying up, and raising it again with no handler. */
ORTSCOPE_API int raise(int sig)
{
    osc_guard_before_raise(sig);
    int problem = pthread_kill(pthread_self(), sig);
    if (problem)
        errno = problem;
    return problem ? -1 : 0;
}

void ortscope_door_python(void)
{
    python_is_hooked = true;
}

__attribute__((destructor)) static void note_unseen_runtime(void)
{
    libraries all = {0};
    dl_iterate_phdr(list_library, &all);
    for (size_t i = 0; !python_is_hooked && i < all.names.len; i++)
        if (osc_starts(osc_basename(all.names.at[i]), "onnxruntime_pybind11_state"))
            osc_capture_note(
                "%s loaded onnxruntime's Python module, whose runs were not seen: Python must read "
                "PYTHONPATH and import `site`, so run it without -I, -E and -S.",
                program_invocation_short_name);
    osc_arena_free(&all.arena);
}
