/* Protects the files that a worker will read on our behalf (see io/protection.h). */
#ifndef OSC_RUNTIME_WORKER_INPUTS_H
#define OSC_RUNTIME_WORKER_INPUTS_H

#include "runtime/protocol/protocol.h"

/* Fails if one of the command's outputs is among them, or among the files read so far. */
osc_status osc_protect_worker_inputs(const osc_request *request, osc_error *err);

#endif
