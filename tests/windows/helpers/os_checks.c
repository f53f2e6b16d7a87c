/* usage: os_checks NAME, in an empty folder
 * Checks a part of src/os/windows that no command shows by itself, and prints what is wrong. */
#include "os/environment.h"
#include "os/library.h"
#include "os/machine.h"
#include "os/mapping.h"
#include "os/memory.h"
#include "os/process.h"
#include "os/program.h"
#include "os/stream.h"
#include "os/thread.h"
#include "os/windows/win32.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

#define CHECK(condition) check((condition), __LINE__, #condition)

static osc_arena arena;
static osc_error err;

static void check(bool holds, int line, const char *condition)
{
    if (holds)
        return;
    printf("line %d: %s %s\n", line, condition, err.message);
    exit(1);
}

static int64_t patiently(void)
{
    return osc_now_ns() + 120 * OSC_SECOND;
}

static void write_file(const char *path, const char *text)
{
    CHECK(osc_folder_make(osc_folder_of(&arena, path), &err) == OSC_OK);
    CHECK(osc_file_create_private(path, (osc_str[]){osc_str_of(text)}, 1) == 0);
}

static bool holds(const char *path, const char *text)
{
    osc_str bytes;
    bool is_equal = osc_mapping_open(path, SIZE_MAX, &bytes, &err) == OSC_OK &&
                    osc_str_equal(bytes, osc_str_of(text));
    osc_mapping_close(bytes);
    return is_equal;
}

/* As a child: sends its further arguments and a variable, and then returns each message. */
static int echo(char **words)
{
    osc_channel parent = osc_process_channel_to_parent();
    for (; *words; words++)
        osc_channel_send(parent, osc_str_of(*words), INT64_MAX, NULL);
    osc_channel_send(parent, osc_str_of(osc_environment_get("greeting")), INT64_MAX, NULL);
    osc_buf message = {.arena = &arena};
    while (osc_channel_receive(parent, &message, INT64_MAX, NULL) == OSC_CHANNEL_OK)
        osc_channel_send(parent, (osc_str){message.at, message.len}, INT64_MAX, NULL);
    return 5;
}

static bool receives(const osc_process *child, osc_str expected)
{
    osc_buf message = {.arena = &arena};
    return osc_channel_receive(child->channel, &message, patiently(), NULL) == OSC_CHANNEL_OK &&
           osc_str_equal((osc_str){message.at, message.len}, expected);
}

static osc_process start_echo(void)
{
    const char *argv[] = {osc_program_path(&arena),
                          "echo",
                          "",
                          "a b",
                          "\"",
                          "c:\\a b\\",
                          "\\\\\"x",
                          "*",
                          "%PATH%",
                          "mod\xc3\xa8le \xf0\x9f\x99\x82",
                          NULL};
    osc_environment_set("Greeting", "replaced");
    osc_process_spec spec = {.argv = argv,
                             .env = (const char *[]){"GREETING=\xe4\xbd\xa0\xe5\xa5\xbd", NULL},
                             .output_path = "log",
                             .with_channel = true};
    osc_process child;
    CHECK(osc_process_start(&spec, &child, &err) == OSC_OK);
    for (size_t i = 2; argv[i]; i++)
        CHECK(receives(&child, osc_str_of(argv[i])));
    CHECK(receives(&child, OSC_STR("\xe4\xbd\xa0\xe5\xa5\xbd")));
    return child;
}

static void check_channel(void)
{
    osc_process child = start_echo();
    osc_buf large = {.arena = &arena}, reply = {.arena = &arena};
    for (int i = 0; i < 400000; i++)
        osc_buf_printf(&large, "%d\r\n", i);
    CHECK(osc_channel_send(child.channel, (osc_str){large.at, large.len}, patiently(), NULL) ==
          OSC_CHANNEL_OK);
    CHECK(receives(&child, (osc_str){large.at, large.len}));
    CHECK(osc_channel_receive(child.channel, &reply, osc_now_ns() + 20 * OSC_MS, NULL) ==
          OSC_CHANNEL_TIMED_OUT);
    osc_task cancelled = {.cancelled = &(sig_atomic_t){SIGINT}};
    CHECK(osc_channel_receive(child.channel, &reply, patiently(), &cancelled) ==
          OSC_CHANNEL_CANCELLED);
    int32_t pid = child.pid;
    CHECK(osc_process_exists(pid));
    CHECK(osc_process_stop(&child, 120 * OSC_SECOND, NULL));
    CHECK(child.exit.status == 5 && !child.exit.signal && !osc_process_exists(pid));
}

static void check_freezing(void)
{
    osc_process child = start_echo();
    osc_buf reply = {.arena = &arena};
    osc_process_pin(&child, osc_current_cpu());
    osc_process_freeze(&child, true);
    osc_process_freeze(&child, true);
    CHECK(child.is_frozen);
    CHECK(osc_channel_send(child.channel, OSC_STR("awake?"), patiently(), NULL) == OSC_CHANNEL_OK);
    CHECK(osc_channel_receive(child.channel, &reply, osc_now_ns() + 300 * OSC_MS, NULL) ==
          OSC_CHANNEL_TIMED_OUT);
    osc_process_freeze(&child, false);
    CHECK(receives(&child, OSC_STR("awake?")));
    osc_process_freeze(&child, true);
    CHECK(!osc_process_stop(&child, 0, NULL));
}

/* Handles are small multiples of 4. */
static int open_handles(void)
{
    int count = 0;
    DWORD flags;
    for (uintptr_t handle = 4; handle < 1024; handle += 4)
        count += GetHandleInformation((HANDLE)handle, &flags) != 0;
    return count;
}

static void check_handles(void)
{
    int before = 0;
    for (int round = 0; round < 3; round++) {
        before = round == 1 ? open_handles() : before; /* The first opens what Windows keeps. */
        osc_process child = start_echo();
        osc_process_stop(&child, 0, NULL);
        osc_process_spec missing = {.argv = (const char *[]){"no-such-program", NULL},
                                    .output_path = "log",
                                    .with_channel = true};
        CHECK(osc_process_start(&missing, &child, &err) == OSC_RUNTIME);
        write_file("folder/file", "text");
        CHECK(holds("folder/file", "text"));
        osc_folder_remove("folder");
        osc_sleep_ms(1);
    }
    CHECK(open_handles() == before);
}

static void check_batch_files(void)
{
    write_file("my tools/say.cmd", "@echo %1 %2\r\n");
    CHECK(!osc_program_exists("say"));
    osc_environment_set("PATH", osc_real_path(&arena, "my tools"));
    osc_process_spec spec = {.argv = (const char *[]){"say", "a b", "c&d", NULL},
                             .output_path = "log"};
    CHECK(osc_process_run(&spec, 120 * OSC_SECOND, NULL));
    CHECK(holds("log", "\"a b\" \"c&d\"\r\n"));
    spec.argv = (const char *[]){"say", "%PATH%", NULL};
    CHECK(!osc_process_run(&spec, 120 * OSC_SECOND, NULL));
}

static bool finds(const char *folder, const char *pattern, const char *expected)
{
    osc_texts found = {0};
    osc_buf all = {.arena = &arena};
    osc_find_files(&arena, folder, pattern, &found);
    for (size_t i = 0; i < found.len; i++)
        osc_buf_join(&all, " ", found.at[i] + strlen(folder) + 1);
    osc_error_set(&err, "found %s", osc_buf_string(&all));
    return osc_path_same(osc_buf_string(&all), expected);
}

static void check_finding(void)
{
    static const char *const names[] = {"r1_a.json", "s2_b.JSON", "t_c.json", ".d", "1.2/e", "x/e"};
    for (size_t i = 0; i < OSC_COUNT_OF(names); i++)
        write_file(osc_arena_printf(&arena, "[a]/%s", names[i]), "");
    CHECK(finds("[a]", "[rs]*_*.json", "r1_a.json s2_b.JSON"));
    CHECK(finds("[a]", "*/", "1.2/ x/"));
    CHECK(finds("[a]", "[0-9]*/e", "1.2/e"));
    CHECK(finds("[a]", ".*", ".d"));
    CHECK(finds("[a]", "*d", ""));
    CHECK(finds("[a]", "x/f", ""));
    osc_folder_remove("[a]");
    CHECK(!osc_path_exists("[a]"));
}

static void check_files(void)
{
    write_file("one", "1");
    write_file("two", "2");
    CHECK(osc_is_same_file("one", ".\\ONE") && !osc_is_same_file("one", "two"));
    CHECK(osc_is_special(osc_null_device) && osc_is_folder("."));
    CHECK(osc_file_rename_no_replace("one", "two") == EEXIST);
    CHECK(osc_file_rename("one", "two") == 0 && osc_file_append("two", OSC_STR("\n")) == 0);
    CHECK(holds("two", "1\n") && !osc_path_exists("one"));
    CHECK(!osc_stream_open("two", OSC_STREAM_CREATE) && errno == EEXIST);
    CHECK(!osc_stream_open(".", OSC_STREAM_READ) && errno == EISDIR);
    CHECK(llabs(osc_file_info_of("two").modified_ns - time(NULL) * OSC_SECOND) < 3600 * OSC_SECOND);
    CHECK(osc_free_disk_bytes("two") > 0);

    osc_texts needs = {0};
    osc_library_needs(&arena, osc_program_path(&arena), &needs);
    osc_buf all = {.arena = &arena};
    for (size_t i = 0; i < needs.len; i++)
        osc_buf_join(&all, " ", needs.at[i]);
    CHECK(osc_among("KERNEL32.dll", osc_buf_string(&all)));
}

static void *close_later(void *file)
{
    osc_sleep_ms(1000);
    CloseHandle(file);
    return NULL;
}

/* As a virus scanner does, another thread holds the new file for a while. */
static void check_patience(void)
{
    write_file("draft", "new");
    HANDLE file =
        CreateFileW(L"draft", GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    osc_thread scanner;
    CHECK(file != INVALID_HANDLE_VALUE && osc_thread_start(&scanner, close_later, file));
    CHECK(osc_file_rename("draft", "output") == 0 && holds("output", "new"));
    osc_thread_join(scanner);
}

/* The pages are never written, so they take no memory. */
static void check_large_write(void)
{
    const size_t size = (size_t)4 << 30;
    const char *zeros = VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READONLY);
    FILE *nowhere = osc_stream_open(osc_null_device, OSC_STREAM_WRITE);
    CHECK(zeros && nowhere && osc_stream_write(nowhere, zeros, size));
}

static void check_memory(void)
{
    enum { BYTES = 32 << 20 };
    osc_memory_use before = osc_memory_use_now();
    char *block = osc_mapping_allocate(BYTES);
    CHECK(block);
    memset(block, 1, BYTES);
    CHECK(osc_file_create_private("file", &(osc_str){block, BYTES}, 1) == 0);
    osc_str file;
    CHECK(osc_mapping_open("file", SIZE_MAX, &file, &err) == OSC_OK);
    CHECK(memcmp(file.at, block, BYTES) == 0);
    osc_memory_use after = osc_memory_use_now();
    osc_error_set(&err, "heap %g to %g, mapped %g to %g, peak %g", before.heap_bytes,
                  after.heap_bytes, before.mapped_bytes, after.mapped_bytes, after.peak_bytes);
    CHECK(after.peak_bytes >= 2.0 * BYTES);
    CHECK(after.mappable_bytes - before.mappable_bytes == BYTES);
    /* A system may not tell these, and then they are NaN. */
    CHECK(!(after.heap_bytes - before.heap_bytes < BYTES));
    CHECK(!(after.mapped_bytes - before.mapped_bytes < BYTES));
}

static void check_clocks(void)
{
    int64_t start_ns = osc_now_ns(), cpu_ns = osc_process_cpu_ns(), deadline_ns = patiently();
    double busy_ns = osc_busy_ns();
    while (osc_thread_cpu_ns(osc_thread_id()) < cpu_ns + 100 * OSC_MS)
        CHECK(osc_now_ns() < deadline_ns);
    cpu_ns = osc_process_cpu_ns() - cpu_ns;
    CHECK(cpu_ns > 50 * OSC_MS && cpu_ns < osc_now_ns() - start_ns + 50 * OSC_MS);
    CHECK(!(osc_busy_ns() < busy_ns));
    start_ns = osc_now_ns();
    osc_sleep_ms(30);
    CHECK(osc_now_ns() - start_ns > 25 * OSC_MS);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } checks[] = {{"channel", check_channel},   {"freezing", check_freezing},
                  {"handles", check_handles},   {"batch-files", check_batch_files},
                  {"finding", check_finding},   {"files", check_files},
                  {"memory", check_memory},     {"clocks", check_clocks},
                  {"patience", check_patience}, {"large-write", check_large_write}};
    argv = osc_program_begin(&argc, argv);
    if (argc > 1 && osc_same(argv[1], "echo"))
        return echo(argv + 2);
    for (size_t i = 0; argc == 2 && i < OSC_COUNT_OF(checks); i++)
        if (osc_same(argv[1], checks[i].name)) {
            checks[i].run();
            return 0;
        }
    return 2;
}
