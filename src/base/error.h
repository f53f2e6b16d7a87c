/* Statuses, and the message that goes with a failure. */
#ifndef OSC_BASE_ERROR_H
#define OSC_BASE_ERROR_H

#include <stdbool.h>

/* To GCC, the plain name means the system's dialect, and Microsoft's lacks parts of ISO C. */
#ifdef __clang__
#define OSC_PRINTF_DIALECT printf
#else
#define OSC_PRINTF_DIALECT gnu_printf
#endif
#define OSC_PRINTF(format_at) \
    __attribute__((format(OSC_PRINTF_DIALECT, format_at, (format_at) + 1)))

typedef enum {
    OSC_OK,
    OSC_USAGE,     /* the request itself is wrong */
    OSC_BAD_INPUT, /* a file cannot be read or written */
    OSC_REFUSED,   /* ONNX Runtime answered with an error, and is still usable */
    OSC_RUNTIME,   /* a worker or a tool is missing, crashed or hung */
    OSC_NO_MEMORY,
    OSC_CANCELLED,
} osc_status;

/* Whether a failure ends the command even where the step that failed was optional. */
static inline bool osc_is_fatal(osc_status status)
{
    return status == OSC_CANCELLED || status == OSC_NO_MEMORY;
}

/* A message says where, what, and what to do next. It may quote any bytes of a file. */
typedef struct {
    char message[2048];
} osc_error;

/* Replaces the message. The arguments may include the old one. */
void osc_error_set(osc_error *err, const char *format, ...) OSC_PRINTF(2);

#define OSC_FAIL(err, status, ...) (osc_error_set((err), __VA_ARGS__), (osc_status)(status))

#define OSC_FAIL_MEMORY(err) \
    OSC_FAIL((err), OSC_NO_MEMORY, "out of memory; free some, or raise this process's limit")

/* Returns from the caller if `call` fails. Only for callers that have nothing to release. */
#define OSC_TRY(call)                   \
    do {                                \
        osc_status try_status = (call); \
        if (try_status != OSC_OK)       \
            return try_status;          \
    } while (0)

#endif
