"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The command line prints it without a traceback and exits 2."""

    def __init__(self, where: object, cause: str, fix: str) -> None:
        super().__init__(str(where), cause, fix)
        self.where, self.cause, self.fix = str(where), cause, fix

    def __str__(self) -> str:
        return f"{self.where}: {self.cause.rstrip('.')}. {self.fix}"


def suggest(name: str, known: Iterable[str]) -> str:
    """The fix for a name that is not among the known ones."""
    known = list(known)
    close = get_close_matches(name, known, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Choose from: {', '.join(known)}."
