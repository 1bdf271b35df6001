"""What the API, the pages and synthesis ask of past cases. Any thread may ask."""

from sentinel_shared.errors import Refusal
from sentinel_shared.knowledge import Advice, Breaks, Candidate, Context, Fixes, Similar, Together
from sentinel_shared.vocabulary import Origin


class Unavailable(Refusal):
    """The graph is down, rebuilding or past its deadline. Ask again later."""


class KnowledgeBase:
    def together(self, fingerprint: str, origin: Origin | None = None) -> Together:
        """What else breaks when this does, and in which order?"""
        raise Unavailable("the graph has not started")

    def breaks(self, context: Context, origin: Origin | None = None) -> Breaks:
        """What breaks in this context? With an empty one, what breaks at all?"""
        raise Unavailable("the graph has not started")

    def fixes(
        self, fingerprint: str, context: Context, origin: Origin | None = None, price: float | None = None
    ) -> Fixes:
        """Which fix worked for this fingerprint in this context, how often, and at what cost?"""
        raise Unavailable("the graph has not started")

    def similar(self, incident: int, now: float) -> list[Similar]:
        """Which past cases are most like this incident?"""
        raise Unavailable("the graph has not started")

    def advice(self, incident: int, now: float) -> Advice:
        """Fix records in its context, similar cases, and what follows from them. It changes nothing."""
        raise Unavailable("the graph has not started")

    def candidates(self, origin: Origin | None = None) -> list[Candidate]:
        """From the store, so also while the graph is down. With no origin, those of all."""
        return []

    def candidate(self, name: str) -> Candidate:
        raise Refusal(f"there is no candidate {name}")

    def accept(self, name: str, by: str, note: str, now: float) -> Candidate:
        raise Unavailable("the graph has not started")

    def retire(self, name: str, by: str, note: str, now: float) -> Candidate:
        raise Refusal(f"there is no candidate {name}")
