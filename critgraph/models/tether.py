"""Run a command for as long as standard input stays open, then end it and all that it started.

The pipe closes however the parent dies, so even a killed parent leaves no server behind.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_GRACE = 15


def main(command: list[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    over = threading.Event()

    def until_exit() -> None:
        child.wait()
        over.set()

    def until_closed() -> None:
        os.read(0, 1)
        over.set()

    signal.signal(signal.SIGTERM, lambda *_: over.set())
    for watch in (until_exit, until_closed):
        threading.Thread(target=watch, daemon=True).start()
    over.wait()
    for stop in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(child.pid, stop)
            child.wait(_GRACE)
    return child.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
