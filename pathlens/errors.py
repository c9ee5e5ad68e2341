"""The errors that a user can mend. Each message names the cause and the remedy."""


class PathlensError(Exception):
    """Bad input: a file, a store or a model that cannot be used. The command line exits 1."""


class UsageError(PathlensError):
    """Settings that are impossible or contradict each other. The command line exits 2."""


class PathlensWarning(UserWarning):
    """The answer stands, but something about the input limits it."""
