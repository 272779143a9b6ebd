"""The package's errors and warnings."""


class BayesbandError(ValueError):
    """Bad input, or a request that cannot be met. The message names the cause."""


class ModelError(BayesbandError):
    """A PyMC model cannot be read as a bandit, or cannot do what was asked of it."""


class DataError(BayesbandError):
    """An observation, a log, a set of draws or a stored file is not usable."""


class LimitError(BayesbandError):
    """The request is past a stated limit."""


class DatabaseError(BayesbandError):
    """A shared agent's database cannot be reached or used. The message says whether an update was stored."""


class JournalError(DatabaseError):
    """A database can be reached, but its updates are damaged, or are not those that the agent has read."""


class InferenceWarning(UserWarning):
    """A posterior is poorly approximated, or cannot have produced the data. The message says what to do."""


class ModelWarning(UserWarning):
    """A mean may be infinite, or a function that picks sets is approximate. The message says what to do."""


class DataWarning(UserWarning):
    """Data can be read, but something in them is suspect. The message names it, and the remedy."""
