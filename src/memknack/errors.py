"""The base of every error that memknack raises on purpose."""


class MemknackError(Exception):
    """A failure whose message names the cause. The command line prints it without a traceback."""


class MissingExtra(MemknackError):
    """An optional dependency is not installed."""

    @classmethod
    def needed_for(cls, feature: str, extra: str) -> "MissingExtra":
        # pip takes the extras of the copy that is installed, wherever that came from.
        return cls(f"{feature} needs the '{extra}' extra. In this environment, run: pip install 'memknack[{extra}]'")
