"""The errors that critgraph raises: misuse is kept apart from a run that failed."""

import re

# Each client library has its own classes for these, so they are known by name.
_TIMED_OUT = re.compile("Timeout")
_BROKE_OFF = re.compile("IncompleteStream|RemoteProtocolError|ReadError|ConnectionResetError")
_UNREACHED = re.compile("Connect(ion)?Error")


class CritGraphError(Exception):
    """Base of every error that critgraph raises on purpose."""

    @property
    def down(self) -> bool:
        """Whether a server is at fault that would keep the next call waiting too."""
        return any(map(lost_connection, causes(self)))


class InputError(CritGraphError, ValueError):
    """An argument, a file or a config cannot be used as it stands."""


class BankError(CritGraphError):
    """A bank could not be opened, read or written."""


class CacheError(CritGraphError):
    """The replies that a run keeps could not be read or written."""


class ServeError(CritGraphError):
    """A local model server could not be started, or stopped by itself."""


class SandboxError(CritGraphError):
    """There is no sandbox, or it did not start. This says nothing about the code that was to be run."""


class StageError(CritGraphError):
    """A model call failed. The message names the stage, the model, its URL and the fix."""

    status: int | None = None
    """The HTTP status, if the server sent one."""

    unreachable = False
    """Whether the server could not be reached, or did not reply in time."""

    @property
    def down(self) -> bool:
        return self.unreachable or self.status in {429, 502, 503, 504}

    @property
    def server_fault(self) -> bool:
        """Whether another prompt would fail in the same way."""
        return self.unreachable or self.status in {401, 403, 404, 429} or (self.status or 0) >= 500


class PromptTooLongError(StageError):
    """The prompt and the output limit together exceed the model's context."""

    output_limit: int | None = None
    """That of the refused request, if a budget had lowered it."""


class PausedError(StageError):
    """A model or a bank was not asked, because its server had lately been down."""

    unreachable = True


def causes(error: BaseException | None) -> list[BaseException]:
    """An error and those that led to it, the latest first."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def lost_connection(error: BaseException) -> str | None:
    """How a server failed to reply, in words, if that is what an error says."""
    if _named(error, _TIMED_OUT):
        return "timed out"
    if not (_named(error, _UNREACHED) or _named(error, _BROKE_OFF)):
        return None
    return "broke off its reply" if any(_named(link, _BROKE_OFF) for link in causes(error)) else "could not be reached"


def _named(error: BaseException, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(kind.__name__) for kind in type(error).__mro__)
