"""The error that users see."""


class StreamgradeError(Exception):
    """A problem that the user can fix. Its message names the cause and the fix."""
