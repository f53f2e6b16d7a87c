/* Reads Linux's proc and cgroup files. */
#include "os/machine.h"

#include "base/text.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

typedef struct {
    char text[512];
} line;

/* What follows `marker` on the first line of a file that has it. Empty if none does. */
static line line_after(const char *folder, const char *name, const char *marker)
{
    line found = {{0}}, each;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    while (file && fgets(each.text, sizeof each.text, file)) {
        const char *at = strstr(each.text, marker);
        if (!at)
            continue;
        at += strlen(marker);
        at += strspn(at, " \t:");
        memcpy(found.text, at, strcspn(at, "\n"));
        break;
    }
    if (file)
        fclose(file);
    return found;
}

static void apply_limits(osc_machine *machine, const char *folder)
{
    line v2 = line_after(folder, "cpu.max", "");
    char *period_at;
    double quota = (double)strtoll(v2.text, &period_at, 10);
    double period = (double)strtoll(period_at, NULL, 10);
    if (!*v2.text) {
        quota = (double)strtoll(line_after(folder, "cpu.cfs_quota_us", "").text, NULL, 10);
        period = (double)strtoll(line_after(folder, "cpu.cfs_period_us", "").text, NULL, 10);
    }
    if (quota > 0 && period > 0)
        machine->quota_cpus = fmin(machine->quota_cpus, quota / period);

    static const char *const memory_files[] = {"memory.max", "memory.limit_in_bytes"};
    for (size_t i = 0; i < OSC_COUNT_OF(memory_files); i++) {
        int64_t limit = strtoll(line_after(folder, memory_files[i], "").text, NULL, 10);
        if (limit > 0 && limit < machine->memory_bytes)
            machine->memory_bytes = limit;
    }
}

/* A limit on any ancestor of this process's group binds it too. */
static void apply_cgroup(osc_machine *machine, const char *root, const char *mount,
                         const char *marker)
{
    line group = line_after(root, "proc/self/cgroup", marker);
    for (;;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root, mount, group.text);
        apply_limits(machine, folder);
        char *slash = strrchr(group.text, '/');
        if (!slash)
            return;
        *slash = '\0';
    }
}

/* On Arm, Linux gives only the numbers of the core's designer and of its design. */
static void name_processor(osc_machine *machine, const char *root)
{
    static const struct {
        unsigned designer, part;
        const char *name;
    } cores[] = {
        {0x41, 0xd03, "Arm Cortex-A53"},  {0x41, 0xd05, "Arm Cortex-A55"},
        {0x41, 0xd07, "Arm Cortex-A57"},  {0x41, 0xd08, "Arm Cortex-A72"},
        {0x41, 0xd0b, "Arm Cortex-A76"},  {0x41, 0xd42, "Arm Cortex-A78AE"},
        {0x41, 0xd0c, "Arm Neoverse N1"}, {0x41, 0xd49, "Arm Neoverse N2"},
        {0x41, 0xd40, "Arm Neoverse V1"}, {0x41, 0xd4f, "Arm Neoverse V2"},
        {0xc0, 0xac3, "AmpereOne"},
    };
    line name = line_after(root, "proc/cpuinfo", "model name");
    unsigned long designer =
        strtoul(line_after(root, "proc/cpuinfo", "CPU implementer").text, NULL, 16);
    unsigned long part = strtoul(line_after(root, "proc/cpuinfo", "CPU part").text, NULL, 16);
    if (designer)
        snprintf(name.text, sizeof name.text, "Arm core 0x%03lx of designer 0x%02lx", part,
                 designer);
    for (size_t i = 0; i < OSC_COUNT_OF(cores); i++)
        if (cores[i].designer == designer && cores[i].part == part)
            snprintf(name.text, sizeof name.text, "%s", cores[i].name);
    snprintf(machine->cpu_name, sizeof machine->cpu_name, "%.95s", name.text);
}

osc_machine osc_machine_detect(const char *root)
{
    osc_machine machine = {
        .cpus = (int)sysconf(_SC_NPROCESSORS_ONLN),
        .quota_cpus = NAN,
        .memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
    };
    cpu_set_t allowed;
    machine.allowed_cpus =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : machine.cpus;
    name_processor(&machine, root);
#ifdef _SC_LEVEL3_CACHE_SIZE
    machine.cache_bytes = OSC_MAX(sysconf(_SC_LEVEL3_CACHE_SIZE), 0);
#endif
    struct utsname names = {0};
    uname(&names);
    snprintf(machine.system, sizeof machine.system, "%s", names.sysname);
    snprintf(machine.architecture, sizeof machine.architecture, "%s", names.machine);
    apply_cgroup(&machine, root, "", "0::");
    apply_cgroup(&machine, root, "/cpu", ":cpu:");
    apply_cgroup(&machine, root, "/cpu", ":cpu,cpuacct:");
    apply_cgroup(&machine, root, "/memory", ":memory:");
    return machine;
}

int64_t osc_peak_memory_bytes(void)
{
    /* Not getrusage: its figure survives exec, and so includes the parent's memory. */
    line peak = line_after("", "proc/self/status", "VmHWM");
    return *peak.text ? strtoll(peak.text, NULL, 10) * 1024 : -1;
}

double osc_busy_ns(void)
{
    enum { IDLE = 3, IO_WAIT = 4, COLUMNS = 7 };
    cpu_set_t allowed;
    FILE *file =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? fopen("/proc/stat", "re") : NULL;
    if (!file)
        return NAN;
    double ticks = 0;
    for (char text[512], *at; fgets(text, sizeof text, file) && osc_starts(text, "cpu");) {
        if (!osc_is_digit(text[3]) || !CPU_ISSET(strtoul(text + 3, &at, 10), &allowed))
            continue;
        for (int column = 0; column < COLUMNS; column++) {
            double value = (double)strtoull(at, &at, 10);
            ticks += column == IDLE || column == IO_WAIT ? 0 : value;
        }
    }
    fclose(file);
    return ticks * OSC_SECOND / (double)sysconf(_SC_CLK_TCK);
}
