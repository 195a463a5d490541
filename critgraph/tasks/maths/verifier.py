"""Asking math-verify in a worker process, where a runaway comparison can be killed."""

import atexit
import contextlib
import json
import logging
import os
import subprocess
import sys
import threading
from pathlib import Path

CPU_SECONDS = 3.0
"""The processor time that one comparison may use, so that a busy machine gives the same verdict."""

_WAIT_SECONDS = 60.0 if os.name == "posix" else 15.0
_START_SECONDS = 300.0

logger = logging.getLogger(__name__)


class Verifier:
    """One worker, started on first use and again after it dies, serving one thread at a time."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start afresh without touching the worker, which after a fork belongs to the parent."""
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def __call__(self, gold: str, answer: str) -> bool | None:
        """Whether two pieces of LaTeX are equal, or `None` if that was not decided in time."""
        with self._lock:
            reply = ""
            try:
                reply = self._ask(json.dumps([gold, answer, CPU_SECONDS]))
            except OSError as error:
                logger.warning("Could not compare answers with math-verify: %s", error)
            finally:
                # After an interrupt, a late reply would be taken for the next one.
                if not reply:
                    self.close()
            return {"true": True, "false": False}.get(reply)

    def close(self) -> None:
        """End the worker."""
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(OSError), process:
                process.kill()

    def _ask(self, request: str) -> str:
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = _start()
            if (greeting := _read(self._process, _START_SECONDS)) != "ready":
                raise ChildProcessError(f"its worker did not start ({greeting or 'no reply'})")
        print(request, file=self._process.stdin, flush=True)
        return _read(self._process, _WAIT_SECONDS)


def _start() -> subprocess.Popen[str]:
    # Run by path, so that the worker does not import critgraph.
    return subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )


def _read(process: subprocess.Popen[str], seconds: float) -> str:
    assert process.stdout
    watchdog = threading.Timer(seconds, process.kill)
    watchdog.daemon = True
    watchdog.start()
    try:
        return str(process.stdout.readline()).strip()
    finally:
        watchdog.cancel()


verify = Verifier()
atexit.register(verify.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=verify.forget)
