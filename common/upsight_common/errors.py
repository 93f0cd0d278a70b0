"""Errors whose message is meant for the user: it names the cause and, where there is one, the cure."""


class UpsightError(Exception):
    """The command line prints these as one message, with no traceback."""


class InputError(UpsightError, ValueError):
    """An argument, a setting or a file cannot be used as it is."""


class MalformedError(UpsightError):
    """What came from the network, or from a recording, breaks the protocol or a limit."""


class NoKeyFrameError(MalformedError):
    """A packet depends on an earlier one that its decoder has not had."""
