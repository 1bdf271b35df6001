"""Loads the rules. If a site's rules have an error, the previous or the built-in rules stay in force."""

from pathlib import Path

from sentinel_shared.errors import Refusal
from sentinel_shared.heartbeat import SourceHealth, SourceState
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.terminal import explain, printable

NAME = "rules"


class Rules:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._problem = ""
        self.book = self._load("only the built-in rules are in force") or Rulebook()

    def reload(self) -> None:
        self.book = self._load("the old rules stay in force") or self.book

    def health(self) -> SourceHealth:
        if self._problem:
            return SourceHealth(NAME, SourceState.DEGRADED, self._problem[:1000])
        return SourceHealth(NAME, SourceState.OK, f"hash {self.book.hash}")

    def _load(self, otherwise: str) -> Rulebook | None:
        try:
            book = Rulebook(self._folder)
        except (Refusal, OSError) as error:
            self._problem = f"{otherwise}: {printable(explain(error))}"
            return None
        self._problem = ""
        return book
