/* The instruction sets that kernels are compiled for, and the choice among them at run time. */
#ifndef OSC_OPS_KERNELS_ISA_H
#define OSC_OPS_KERNELS_ISA_H

#include <stdbool.h>

typedef enum { OSC_ISA_SCALAR, OSC_ISA_NEON, OSC_ISA_AVX2, OSC_ISA_AVX512, OSC_ISA_COUNT } osc_isa;

extern const char *const osc_isa_names[OSC_ISA_COUNT];

/* The widest usable one up to `cap`, which may be NULL or empty. False if `cap` names none. */
bool osc_isa_choose(const char *cap, osc_isa *out);

/* A *_simd.c file defines OSC_KERNEL(name), of the function type `type`. Its header declares it
 * with OSC_KERNEL_DECLARE, and callers get it with OSC_KERNEL_FOR. */
#if defined(__x86_64__)
#define OSC_KERNEL_DECLARE(type, name) type name##_scalar, name##_avx2, name##_avx512
#define OSC_KERNEL_FOR(isa, name) \
    ((isa) == OSC_ISA_AVX512 ? name##_avx512 : (isa) == OSC_ISA_AVX2 ? name##_avx2 : name##_scalar)
#elif defined(__aarch64__)
#define OSC_KERNEL_DECLARE(type, name) type name##_scalar, name##_neon
#define OSC_KERNEL_FOR(isa, name) ((isa) == OSC_ISA_NEON ? name##_neon : name##_scalar)
#else
#define OSC_KERNEL_DECLARE(type, name) type name##_scalar
#define OSC_KERNEL_FOR(isa, name) ((void)(isa), name##_scalar)
#endif

#endif
