/* The few calls of cuDNN that have to answer. Every graph has one engine. */
#include "stand_in.h"

#include <stdint.h>
#include <string.h>

size_t cudnnGetVersion(void)
{
    return 91900;
}

const char *cudnnGetErrorString(int status)
{
    return "CUDNN_STATUS_NOT_SUPPORTED";
}

int cudnnCreate(void **handle)
{
    return new_handle(handle);
}

int cudnnCreateTensorDescriptor(void **descriptor)
{
    return new_handle(descriptor);
}

int cudnnBackendCreateDescriptor(int type, void **descriptor)
{
    return new_handle(descriptor);
}

int cudnnBackendGetAttribute(void *descriptor, int name, int type, int64_t requested,
                             int64_t *count, void *elements)
{
    enum { TYPE_INT64 = 3, TYPE_DESCRIPTOR = 15, TYPE_INT32 = 23, HEURISTIC_RESULTS = 202 };
    if (count)
        *count = name == HEURISTIC_RESULTS || (type == TYPE_DESCRIPTOR && requested == 1);
    if (type == TYPE_INT64 && elements)
        memset(elements, 0, (size_t)requested * sizeof(int64_t));
    if (type == TYPE_INT32 && elements)
        memset(elements, 0, (size_t)requested * sizeof(int32_t));
    return 0;
}

int cudnnBackendExecute(void *handle)
{
    return stand_in_launch("cudnn_graph", handle);
}

int cudnnGetReductionWorkspaceSize(void *handle, void *reduction, void *from, void *to,
                                   size_t *bytes)
{
    *bytes = 0;
    return 0;
}

int cudnnGetReductionIndicesSize(void *handle, void *reduction, void *from, void *to, size_t *bytes)
{
    *bytes = 0;
    return 0;
}
