"""The `flowtrain` command of an installation by pip. It replaces the interpreter with the program."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these two, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bin", "flowtrain")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
