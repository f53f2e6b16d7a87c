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

static const osc_end_handlers *end_handlers;
static LPTOP_LEVEL_EXCEPTION_FILTER their_filter;

/* The latest handler is called first, and FALSE passes the event on to the earlier ones. */
static BOOL WINAPI on_console_event(DWORD event)
{
    (void)event;
    end_handlers->on_possible_end();
    return FALSE;
}

static LONG WINAPI on_unhandled_exception(EXCEPTION_POINTERS *exception)
{
    LONG verdict = their_filter ? their_filter(exception) : EXCEPTION_CONTINUE_SEARCH;
    if (verdict != EXCEPTION_CONTINUE_EXECUTION)
        end_handlers->on_fatal(SIGSEGV);
    return verdict;
}

void osc_end_handlers_install(const osc_end_handlers *handlers)
{
    if (end_handlers)
        return;
    end_handlers = handlers;
    SetConsoleCtrlHandler(on_console_event, TRUE);
    their_filter = SetUnhandledExceptionFilter(on_unhandled_exception);
    /* A DLL's own atexit runs after the other threads have been stopped, perhaps while they held a
     * lock. This is the list of the C library that Python and Microsoft's compiler use. */
    HMODULE library = GetModuleHandleW(L"ucrtbase.dll");
    FARPROC add = library ? GetProcAddress(library, "_crt_atexit") : NULL;
    if (add)
        ((int (*)(void (*)(void)))(void (*)(void))add)(handlers->on_exit);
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
