"""The `ortscope` command: this process becomes the program, or on Windows waits for it."""

import os
import signal
import subprocess
import sys

from ._launch import invocation

if sys.platform == "win32":

    def _hand_over(argv: list[str], environment: dict[str, str]) -> None:
        # The console sends these to the program too, which decides when to end.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        status = subprocess.call(argv, env=environment)
        # The status of a crash or of Ctrl-C has its top bit set, and sys.exit takes a signed one.
        sys.exit(status - 2**32 if status >= 2**31 else status)

else:

    def _hand_over(argv: list[str], environment: dict[str, str]) -> None:
        # Python ignores these, and an ignored signal stays ignored in what is started.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(argv[0], argv, environment)


def main() -> None:
    try:
        _hand_over(*invocation(sys.argv[1:]))
    except OSError as error:
        print(f"ortscope: {error}", file=sys.stderr)
        sys.exit(3)


if __name__ == "__main__":
    main()
