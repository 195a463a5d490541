"""The errors that critgraph raises: misuse is kept apart from a run that failed."""


class CritGraphError(Exception):
    """Base of every error that critgraph raises on purpose."""


class InputError(CritGraphError, ValueError):
    """An argument, a file or a config cannot be used as it stands."""


class BankError(CritGraphError):
    """A bank could not be opened, read or written."""


class ServeError(CritGraphError):
    """A local model server could not be started, or stopped by itself."""


class StageError(CritGraphError):
    """A model call failed. The message names the stage, the model, its URL and the fix."""

    status: int | None = None
    """The HTTP status, if the server sent one."""


class PromptTooLongError(StageError):
    """The prompt and the output limit together exceed the model's context."""
