"""Running a model's Python program where it can do no harm."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from critgraph.errors import InputError, SandboxError
from critgraph.steps import time_left
from critgraph.tasks.programs.syscalls import PROCESSORS, one_process
from critgraph.validation import at_least

_INSTALL = (
    "Install bubblewrap 0.7 or later on Linux (apt install bubblewrap, or dnf install bubblewrap) and let it "
    "create user namespaces, or give a runner of your own, as in Code(runner=...)."
)
_MEGABYTE = 2**20
_POLL = 0.05
_PATIENCE = 2
"""The limit on wall time, as a multiple of that on CPU time."""
_LIMITED = """\
import os, resource as r, signal, sys
ready, memory, size, seconds = map(float, sys.argv[1:])
limits = {r.RLIMIT_AS: memory, r.RLIMIT_FSIZE: size, r.RLIMIT_NPROC: 128, r.RLIMIT_NOFILE: 64, r.RLIMIT_CORE: 0}
for kind, most in limits.items():
    r.setrlimit(kind, (int(most), int(most)))
signal.setitimer(signal.ITIMER_PROF, seconds)
os.write(int(ready), b"1")
os.close(int(ready))
os.execv(sys.executable, [sys.executable, "-X", "utf8", "/program.py"])
"""
# More programs than processors would make right ones miss their limit on wall time.
_SLOTS = threading.Semaphore(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1)


@dataclass(frozen=True)
class Run:
    """How a program ended."""

    stdout: str
    stderr: str = ""
    status: int = 0
    timed_out: bool = False


Runner = Callable[[str, str, float], Run]
"""`runner(program, stdin, seconds)` runs the source of a Python program in isolation."""


class Sandbox:
    """The default runner, on bubblewrap.

    A program is one process, with no network and an environment of its own. It can read this Python's
    standard library and the system's libraries, and write to an empty `/tmp`.

    Args:
        megabytes: The limit on memory.
        output_megabytes: The limit on each output stream, and on `/tmp`.
        packages: Folders that a program may read and import from.
    """

    def __init__(
        self, *, megabytes: int = 1024, output_megabytes: int = 8, packages: Iterable[str | os.PathLike[str]] = ()
    ) -> None:
        at_least(1, megabytes=megabytes, output_megabytes=output_megabytes)
        self._limits = (megabytes * _MEGABYTE, output_megabytes * _MEGABYTE)
        named = [packages] if isinstance(packages, str | os.PathLike) else packages
        folders = [Path(folder).resolve() for folder in named]
        for folder in folders:
            if not folder.is_dir():
                raise InputError(f"packages must be folders, and {folder} is not one.")
        if not (bwrap := shutil.which("bwrap")) or platform.machine() not in PROCESSORS:
            raise SandboxError(f"Model-written code is not run without a sandbox. {_INSTALL}")
        self._python = Path(vars(sys).get("_base_executable", sys.executable)).resolve()
        self._command = [bwrap, *_isolation(self._python, folders, self._limits[1])]
        if (run := self("print(6 * 7)", "", 10)).stdout != "42\n":
            raise SandboxError(f"Python does not run in the sandbox: {run.stderr.strip()[-300:]}")

    def __call__(self, program: str, stdin: str, seconds: float) -> Run:
        with _SLOTS, ExitStack() as files:

            def file(content: bytes = b"") -> IO[bytes]:
                made = files.enter_context(tempfile.TemporaryFile())
                made.write(content)
                made.seek(0)
                return made

            source, given = (file(text.encode(errors="replace")) for text in (program, stdin))
            rules, ready, out, err = file(one_process(platform.machine())), file(), file(), file()
            # There is no /proc, where /dev/stdin leads. The harness, whose input is secret, gets no such copy.
            copies = [file(stdin.encode(errors="replace"))] if "/dev/stdin" in program else []
            time_left()
            command = [
                *self._command,
                *(word for copy in copies for word in ("--ro-bind-data", copy.fileno(), "/proc/self/fd/0")),
                *("--seccomp", rules.fileno(), "--ro-bind-data", source.fileno(), "/program.py", "--remount-ro", "/"),
                *(self._python, "-S", "-c", _LIMITED, ready.fileno(), *self._limits, seconds),
            ]
            passed = [each.fileno() for each in (rules, source, ready, *copies)]
            with subprocess.Popen(
                list(map(str, command)), stdin=given, stdout=out, stderr=err, env={}, pass_fds=passed
            ) as process:
                try:
                    status = _ended(process, ready, _PATIENCE * seconds + 1)
                finally:
                    process.kill()
            stdout, stderr = _text(out), _text(err)
            if not _text(ready):
                raise SandboxError(f"The sandbox did not start: {stderr.strip()[-300:] or 'timed out.'} {_INSTALL}")
        return Run(stdout, stderr, 1 if status is None else status, status in (None, 128 + signal.SIGPROF))


def _ended(process: subprocess.Popen[bytes], ready: IO[bytes], seconds: float) -> int | None:
    """Its exit status, or `None` if it takes too long. The wait is broken off if the caller gives up."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL)
        # Until it is ready, the program would not die with bubblewrap.
        if os.fstat(ready.fileno()).st_size:
            time_left()
    return process.poll()


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def _isolation(python: Path, packages: list[Path], scratch: int) -> list[str]:
    """bubblewrap's options. All of /usr would be too much, as images keep apps and their secrets there."""
    library = Path(sysconfig.get_path("stdlib")).resolve()
    system = [Path(name) for name in ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache")]
    # Another lib folder may be in a home folder, so it gives only its shared libraries.
    own = [python, library, *([] if library.parent in system else library.parent.glob("lib*.so*"))]
    installed = [library / "site-packages", *Path("/usr").glob("lib*/python3*/*-packages")]
    environment = {
        "HOME": "/tmp",
        "LD_LIBRARY_PATH": library.parent,
        "LD_ORIGIN_PATH": python.parent,
        "MALLOC_ARENA_MAX": 1,
        "OMP_NUM_THREADS": 1,
        "PYTHONHASHSEED": 0,
        "PYTHONPATH": ":".join(f"/packages/{number}" for number in range(len(packages))),
    }
    options = [
        ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        ("--hostname", "sandbox", "--dev", "/dev", "--remount-ro", "/dev"),
        ("--size", scratch, "--tmpfs", "/tmp", "--chdir", "/tmp"),
        *(("--symlink", path.resolve(), path) for path in system if path.is_symlink()),
        *(("--ro-bind-try", path, path) for path in system if not path.is_symlink()),
        *(("--ro-bind-try", path, path) for path in [*own, "/usr/share/zoneinfo"]),
        *(("--tmpfs", path, "--remount-ro", path) for path in installed if path.is_dir()),
        *(("--ro-bind", path, f"/packages/{number}") for number, path in enumerate(packages)),
        *(("--setenv", name, value) for name, value in environment.items()),
    ]
    return [str(word) for option in options for word in option]
