/* What a node needs on the CPU: the kernels of one instruction set, and scratch memory. */
#include "os/cpu.h"
#include "ops/entry.h"
#include "ops/provider.h"

#include <stdlib.h>

const char osc_op_provider_name[] = "CPUExecutionProvider";

OrtStatus *osc_op_prepare_node(osc_op_node *node)
{
    const char *cap = getenv("ORTSCOPE_ISA");
    if (!(node->kernels = osc_kernels_choose(osc_cpu_features(), cap)))
        return osc_op_fail(node,
                           "ORTSCOPE_ISA is \"%s\"; set it to scalar, avx2, avxvnni, avx512, "
                           "avx512vnni, neon or neondot",
                           cap);
    osc_pool_hold();
    return NULL;
}

void osc_op_release_node(void)
{
    osc_pool_release();
}
