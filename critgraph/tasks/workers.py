"""Asking a script in a worker process, where work that runs away can be killed."""

import atexit
import contextlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

_WAIT_SECONDS = 60.0 if os.name == "posix" else 15.0
_START_SECONDS = 300.0


class Worker:
    """One process, started on first use and again after it dies, serving one thread at a time.

    The script says `ready`, then answers each line of JSON with one, and ends when its input closes.
    """

    def __init__(self, script: Path) -> None:
        self._script = script
        self.forget()
        atexit.register(self.close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        """Start afresh without touching the worker, which after a fork belongs to the parent."""
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def ask(self, *request: Any) -> Any:
        """The reply, or `None` if the worker died first. Raises `OSError` if it does not start."""
        with self._lock:
            reply = ""
            try:
                reply = self._ask(json.dumps(request))
            finally:
                # After an interrupt, a late reply would be taken for the next one.
                if not reply:
                    self.close()
            return json.loads(reply) if reply else None

    def close(self) -> None:
        """End the worker."""
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(OSError), process:
                process.kill()

    def _ask(self, request: str) -> str:
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = _start(self._script)
            if (greeting := _read(self._process, _START_SECONDS)) != "ready":
                raise ChildProcessError(f"its worker did not start ({greeting or 'no reply'})")
        print(request, file=self._process.stdin, flush=True)
        return _read(self._process, _WAIT_SECONDS)


def _start(script: Path) -> subprocess.Popen[str]:
    # Run by path, so that the worker does not import critgraph.
    return subprocess.Popen(
        [sys.executable, "-P", str(script)],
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
