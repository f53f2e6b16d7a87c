/* The few calls of cuBLAS and cuBLASLt that have to answer. */
#include "stand_in.h"

int cublasCreate_v2(void **handle)
{
    return new_handle(handle);
}

int cublasLtCreate(void **handle)
{
    return new_handle(handle);
}

int cublasGetMathMode(void *handle, int *mode)
{
    *mode = 0;
    return 0;
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c,
                                   void *d, void *preference, int requested, void *results,
                                   int *count)
{
    *count = 1;
    return 0;
}
