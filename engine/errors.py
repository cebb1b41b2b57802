"""The errors that users are meant to read."""


class InputError(ValueError):
    """The user's file, data or settings cannot be used. The message is one line that names the cause."""
