/* Streams, events and graphs. All work is done when it is submitted, unless a graph captures it. */
#include "stand_in.h"

#include <cuda_runtime_api.h>
#include <time.h>

struct CUgraph_st {
    transfer *transfers;
    size_t count;
    bool is_invalid;
};

static _Thread_local cudaGraph_t capturing;

bool stand_in_capture(const transfer *t)
{
    if (!capturing)
        return false;
    transfer *grown = realloc(capturing->transfers, (capturing->count + 1) * sizeof *grown);
    if (!grown)
        abort();
    capturing->transfers = grown;
    grown[capturing->count++] = *t;
    return true;
}

int stand_in_wait(const char *what)
{
    stand_in_log("wait", "%s", what);
    if (!capturing)
        return cudaSuccess;
    capturing->is_invalid = true;
    return cudaErrorStreamCaptureUnsupported;
}

cudaError_t cudaDeviceSynchronize(void)
{
    return stand_in_wait("device");
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return stand_in_wait("stream");
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    stand_in_log("capture", "begin");
    capturing = calloc(1, sizeof *capturing);
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
    stand_in_log("capture", "end");
    *pGraph = capturing;
    capturing = NULL;
    return (*pGraph)->is_invalid ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *pCaptureStatus)
{
    *pCaptureStatus = capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags)
{
    *pGraphExec = (cudaGraphExec_t)graph;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
    cudaGraph_t graph = (cudaGraph_t)graphExec;
    stand_in_log("replay", "%p", (void *)graph);
    charge_launch();
    for (size_t i = 0; i < graph->count; i++)
        stand_in_transfer(&graph->transfers[i]);
    return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData)
{
    fn(userData);
    return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream)
{
    return new_handle(pStream);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags)
{
    return new_handle(pStream);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority)
{
    return new_handle(pStream);
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    return new_handle(event);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    return new_handle(event);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    clock_gettime(CLOCK_MONOTONIC, (struct timespec *)event);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    const struct timespec *from = (struct timespec *)start, *to = (struct timespec *)end;
    *ms = (float)(to->tv_sec - from->tv_sec) * 1e3F + (float)(to->tv_nsec - from->tv_nsec) / 1e6F;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    free(event);
    return cudaSuccess;
}
