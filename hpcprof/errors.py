"""The one exception that users are meant to see."""


class HpcprofError(Exception):
    """Bad input or a missing tool. The message names the cause and the fix."""
