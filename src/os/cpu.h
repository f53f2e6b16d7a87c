/* The instructions that this processor has, and that the operating system lets a program use. */
#ifndef OSC_OS_CPU_H
#define OSC_OS_CPU_H

/* Each is a bit of its own, and none implies another. */
enum {
    OSC_CPU_AVX2 = 1 << 0,
    OSC_CPU_FMA = 1 << 1,
    OSC_CPU_F16C = 1 << 2,
    OSC_CPU_AVX512F = 1 << 3,
    OSC_CPU_AVX512BW = 1 << 4,
    OSC_CPU_AVX512DQ = 1 << 5,
    OSC_CPU_AVX512VL = 1 << 6,
    OSC_CPU_NEON = 1 << 7,
    OSC_CPU_NEON_DOT = 1 << 8,
    OSC_CPU_AVX_VNNI = 1 << 9,
    OSC_CPU_AVX512_VNNI = 1 << 10,
};

unsigned osc_cpu_features(void);

/* The part of them that the processor itself does not tell a program. */
unsigned osc_cpu_features_from_system(void);

/* The calling thread's control register for floating point. */
typedef unsigned long osc_float_mode;

osc_float_mode osc_float_mode_get(void);
void osc_float_mode_set(osc_float_mode mode);

/* The same mode, but with subnormal numbers read and written as 0. */
osc_float_mode osc_float_mode_flushing(osc_float_mode mode);

#endif
