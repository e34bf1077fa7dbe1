"""The three ways in which work stops short."""


class UsageError(Exception):
    """Bad options, configuration or paths: exit code 2."""


class Unavailable(Exception):
    """Something that was asked for cannot be done here: the verdict is `incomplete`."""


class Malformed(Exception):
    """Bytes of a package do not follow their format, or pass a stated limit."""
