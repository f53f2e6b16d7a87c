"""The `ortscope` command: this process becomes the program."""

import os
import signal
import sys

from ._launch import invocation


def main() -> None:
    # Python ignores these, and an ignored signal stays ignored in what is started.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        argv, environment = invocation(sys.argv[1:])
        os.execve(argv[0], argv, environment)
    except OSError as error:
        print(f"ortscope: {error}", file=sys.stderr)
        sys.exit(3)


if __name__ == "__main__":
    main()
