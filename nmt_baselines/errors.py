"""The exception for errors that the user can correct."""


class BaselineError(Exception):
    """Training or translation cannot continue. The message names the cause and, if there is one, the fix."""
