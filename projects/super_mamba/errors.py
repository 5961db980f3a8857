"""The error that the command line prints as one message, with no traceback."""


class InputError(ValueError):
    """A file, option or setting from the user cannot be used. The message names it and the cause."""
