"""Runs past faults, each as a list of observations, through the triage engine."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from sentinel_agent.triage.engine import Engine
from sentinel_agent.triage.grouping import Full
from sentinel_shared.findings import Ending, Finding, FindingState
from sentinel_shared.observations import Gpu, Observation, Sample, Stamp
from sentinel_shared.rulebook import Rulebook


class Episode(Struct, frozen=True):
    node: str
    observations: list[Observation]
    # When the fault was repaired, if it was.
    ended: Stamp | None
    gpu: Gpu | None = None
    driver: str | None = None


def judge(book: Rulebook, episodes: Iterable[Episode]) -> list[Finding]:
    """Returns each finding with its last verdict."""
    events: list[tuple[Stamp, Observation | Sample | Episode]] = []
    for episode in episodes:
        began = episode.observations[0].stamp
        device = episode.gpu.device if episode.gpu else "unnamed"
        events.append((began, Sample(began, {}, device, episode.node, episode.gpu, episode.driver)))
        events += [(seen.stamp, seen) for seen in episode.observations]
        events += [(episode.ended, episode)] if episode.ended else []
    engine = Engine(book, live=True)
    judged: dict[str, Finding] = {}
    for stamp, event in sorted(events, key=lambda pair: pair[0].wall or 0):
        if isinstance(event, Sample):
            engine.sample(event)
        elif isinstance(event, Observation):
            with suppress(Full):
                engine.observe(event)
        else:
            first = event.observations[0]
            for draft in list(engine.nodes[event.node].drafts.values()):
                if any(
                    tally.first == first.stamp and tally.device == first.device
                    for tally in draft.tallies.values()
                ):
                    engine.resolve(event.node, draft.id, Ending("", stamp))
        judged |= {finding.id: finding for finding in engine.changes()}
    return [finding for finding in judged.values() if finding.state is not FindingState.MERGED]
