"""The error that the command line prints as one message, with no traceback."""

import re


def without_secrets(text: str) -> str:
    """Cut each URL in a message that could hold a password down to its scheme."""
    return re.sub(r"(:/+)(?=\S*[@?=])\S+", r"\1...", text) if re.search(r"(?i)(rt[sm]ps?|https?|ftp):/", text) else text


class InputError(ValueError):
    """A file, option or setting from the user cannot be used. The message names it and the cause."""
