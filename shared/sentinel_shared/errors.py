"""The one kind of error that a command shows as a message rather than a traceback."""


class Refusal(Exception):
    """A request that cannot be carried out. The message names the cause and what to do about it."""
