/* The process that holds ONNX Runtime, so that its crashes and hangs are not ortscope's. */
#ifndef OSC_RUNTIME_WORKER_WORKER_H
#define OSC_RUNTIME_WORKER_WORKER_H

/* Answers requests on the inherited channel until it closes. Returns the exit status. */
int osc_worker_main(void);

#endif
