"""The one kind of error that a command shows as a message rather than a traceback."""


class Refusal(Exception):
    """We cannot do what was asked. The text names the cause and the way out."""
