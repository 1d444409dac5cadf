"""The exceptions of flowtrain. Their text gives the place, the cause and the way out."""


class Error(RuntimeError):
    """A job failed as it ran, as on unreadable data or a full disk."""


class UsageError(Error):
    """The job, a setting or a position is wrong, or a path matches nothing."""
