/* Asks Windows about the processors and the memory, and about the limits of this process's job. */
#include "os/machine.h"

#include "os/windows/win32.h"

#include <math.h>
#include <psapi.h>
#include <stdio.h>
#include <winternl.h>

static void read_cpu_name(osc_machine *machine)
{
    char name[256];
    DWORD bytes = sizeof name;
    if (RegGetValueA(HKEY_LOCAL_MACHINE, "HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0",
                     "ProcessorNameString", RRF_RT_REG_SZ, NULL, name, &bytes) != ERROR_SUCCESS)
        return;
    int len = (int)strlen(name);
    while (len && name[len - 1] == ' ')
        len--;
    snprintf(machine->cpu_name, sizeof machine->cpu_name, "%.*s", len, name);
}

static int64_t last_cache_bytes(void)
{
    osc_arena arena = {0};
    DWORD bytes = 0;
    GetLogicalProcessorInformation(NULL, &bytes);
    size_t count = bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION);
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION *parts =
        OSC_NEW(&arena, SYSTEM_LOGICAL_PROCESSOR_INFORMATION, count);
    int64_t largest = 0;
    if (parts && GetLogicalProcessorInformation(parts, &bytes))
        for (size_t i = 0; i < count; i++)
            if (parts[i].Relationship == RelationCache)
                largest = OSC_MAX(largest, (int64_t)parts[i].Cache.Size);
    osc_arena_free(&arena);
    return largest;
}

/* The CPUs that this process is confined to, or 0 if it may use all. */
static DWORD_PTR confining_mask(void)
{
    DWORD_PTR ours, all;
    return GetProcessAffinityMask(GetCurrentProcess(), &ours, &all) && ours != all ? ours : 0;
}

/* A container's limits are those of a job. */
static void apply_job(osc_machine *machine)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &limits, sizeof limits,
                              NULL);
    if (limits.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_JOB_MEMORY)
        machine->memory_bytes = OSC_MIN(machine->memory_bytes, (int64_t)limits.JobMemoryLimit);
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate = {0};
    QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &rate, sizeof rate, NULL);
    if (rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP) /* in hundredths of a percent */
        machine->quota_cpus = machine->cpus * (rate.CpuRate / 10000.0);
}

osc_machine osc_machine_detect(const char *root)
{
    (void)root;
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    GlobalMemoryStatusEx(&memory);
    osc_machine machine = {.cpus = (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS),
                           .quota_cpus = NAN,
                           .memory_bytes = (int64_t)memory.ullTotalPhys,
                           .cache_bytes = last_cache_bytes(),
                           .system = "Windows"};
    DWORD_PTR mask = confining_mask();
    machine.allowed_cpus = mask ? __builtin_popcountll(mask) : machine.cpus;
    SYSTEM_INFO system;
    GetNativeSystemInfo(&system);
    snprintf(machine.architecture, sizeof machine.architecture, "%s",
             system.wProcessorArchitecture == PROCESSOR_ARCHITECTURE_ARM64 ? "aarch64" : "x86_64");
    read_cpu_name(&machine);
    apply_job(&machine);
    return machine;
}

int64_t osc_peak_memory_bytes(void)
{
    PROCESS_MEMORY_COUNTERS counters;
    return GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters) &&
                   counters.PeakWorkingSetSize
               ? (int64_t)counters.PeakWorkingSetSize
               : -1;
}

double osc_busy_ns(void)
{
    /* The call below tells of one group of CPUs only. */
    if (GetActiveProcessorGroupCount() > 1)
        return NAN;
    SYSTEM_PROCESSOR_PERFORMANCE_INFORMATION cpus[64];
    ULONG bytes;
    if (NtQuerySystemInformation(SystemProcessorPerformanceInformation, cpus, sizeof cpus, &bytes) <
        0)
        return NAN;
    DWORD_PTR mask = confining_mask();
    int64_t steps = 0;
    for (size_t i = 0; i < bytes / sizeof *cpus; i++)
        if (!mask || mask >> i & 1) /* The kernel's time includes the idle time. */
            steps +=
                cpus[i].KernelTime.QuadPart - cpus[i].IdleTime.QuadPart + cpus[i].UserTime.QuadPart;
    return 100 * (double)steps;
}
