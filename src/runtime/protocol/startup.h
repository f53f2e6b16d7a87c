/* What a worker saw of its own start: the stages of the load, and its memory around them. */
#ifndef OSC_RUNTIME_PROTOCOL_STARTUP_H
#define OSC_RUNTIME_PROTOCOL_STARTUP_H

#include "os/memory.h"

#include <stdint.h>

/* In the order in which ONNX Runtime goes through them. */
typedef enum {
    OSC_LOAD_READING,
    OSC_LOAD_OPTIMIZING, /* with dividing the graph among the providers, and planning its memory */
    OSC_LOAD_PLACING,    /* the weights go to the memory in which they are used */
    OSC_LOAD_PREPACKING, /* with creating the kernels */
    OSC_LOAD_STAGES,
} osc_load_stage;

typedef struct {
    int64_t runtime_ns; /* loading the libraries, before the load of the model begins */
    bool has_stages;    /* false if this build did not log them */
    int64_t stage_ns[OSC_LOAD_STAGES];
    osc_memory_use empty, loaded; /* before and after the load */
    bool peak_was_reset;          /* after the load, so that the runs have a peak of their own */
} osc_startup;

#endif
