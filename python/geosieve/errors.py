"""The exceptions that geosieve raises."""


class DataError(ValueError):
    """The input or a setting cannot be used. The message names the cause and the fix."""


class ConvergenceError(RuntimeError):
    """A sampler did not converge, so its result would mislead."""


class NoResultsError(DataError):
    """The file is well formed, but holds nothing to assess. `detail` says what it holds instead."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail
