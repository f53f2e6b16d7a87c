/* Windows has no signals. The events of a console stand in for them: Ctrl-C and Ctrl-Break are
 * SIGINT, and a window that closes is SIGTERM. Windows handles each on a new thread. */
#include "os/signal.h"

#include "os/windows/console.h"
#include "os/windows/win32.h"

static volatile sig_atomic_t caught_interrupt;
static HANDLE main_thread;

static BOOL WINAPI remember_interrupt(DWORD event)
{
    bool is_key = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
    caught_interrupt = is_key ? SIGINT : SIGTERM;
    CancelSynchronousIo(main_thread);
    /* To return would end the process. This leaves the main thread 5 s to clean up. */
    if (!is_key)
        Sleep(INFINITE);
    return TRUE;
}

const volatile sig_atomic_t *osc_signals_catch_interrupts(void)
{
    main_thread = OpenThread(THREAD_TERMINATE, FALSE, GetCurrentThreadId());
    SetConsoleCtrlHandler(remember_interrupt, TRUE);
    return &caught_interrupt;
}

bool osc_signal_has_default_action(int number)
{
    void (*handler)(int) = signal(number, SIG_DFL);
    signal(number, handler);
    return handler == SIG_DFL;
}

void osc_signals_catch_fatal(void (*handler)(int number))
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGSEGV, SIGABRT, SIGFPE, SIGILL};
    for (size_t i = 0; i < OSC_COUNT_OF(numbers); i++)
        if (osc_signal_has_default_action(numbers[i]))
            signal(numbers[i], handler);
}

bool osc_signal_is_interrupt(int number)
{
    return number == SIGINT || number == SIGTERM;
}

void osc_signal_die_of(int number)
{
    osc_console_restore();
    TerminateProcess(GetCurrentProcess(), 128 + (UINT)number);
}

const char *osc_signal_describe(int number)
{
    switch ((DWORD)number) {
    case SIGINT:
        return "Interrupt";
    case SIGTERM:
        return "Terminated";
    case SIGSEGV:
    case STATUS_ACCESS_VIOLATION:
        return "Access violation";
    case SIGABRT:
    case STATUS_STACK_BUFFER_OVERRUN: /* which abort() and every other deliberate stop report */
        return "Aborted";
    case SIGILL:
    case STATUS_ILLEGAL_INSTRUCTION:
    case STATUS_PRIVILEGED_INSTRUCTION:
        return "Illegal instruction";
    case SIGFPE:
    case STATUS_INTEGER_DIVIDE_BY_ZERO:
    case STATUS_INTEGER_OVERFLOW:
        return "Arithmetic error";
    case STATUS_STACK_OVERFLOW:
        return "Stack overflow";
    case STATUS_IN_PAGE_ERROR:
        return "A mapped file could not be read";
    case STATUS_NO_MEMORY:
        return "Out of memory";
    case STATUS_BREAKPOINT:
        return "Breakpoint";
    case STATUS_DLL_NOT_FOUND:
        return "A DLL is missing";
    case 0xC0000374:
        return "Heap corruption";
    case 0xE06D7363:
        return "Uncaught C++ exception";
    default:
        return "Unhandled exception";
    }
}

int osc_user_signal_number(const char *name)
{
    (void)name;
    return 0;
}

const char *osc_user_signal_name(int number)
{
    return osc_signal_describe(number);
}
