"""The text of an alert. Parts of it come from nodes, so it is escaped for chat tools and pagers."""

from datetime import UTC, datetime

from sentinel_aggregator.paging.alerts import STORE_ALARM, Alert
from sentinel_shared.describe import headline
from sentinel_shared.incidents import Kind
from sentinel_shared.terminal import printable
from sentinel_shared.vocabulary import Origin

MAX_TEXT = 300

# These characters form HTML, links and mentions, so they are replaced with harmless look-alikes.
_LOOK_ALIKES = str.maketrans("<>@", "\u2039\u203a\uff20")


def plain(text: str) -> str:
    text = printable(text).translate(_LOOK_ALIKES).replace("](", "] (")
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT - 3]}..."


def summary(alert: Alert) -> str:
    """A one-line summary. The origin and the action come first, because a phone shows little more."""
    place = " ".join(filter(None, [alert.node, alert.device])) if alert.kind is Kind.NODE else alert.nodes
    if alert.origin is Origin.DRILL:
        return plain(f"DRILL: {alert.title.removeprefix('DRILL: ')} ({place})")
    if alert.incident == STORE_ALARM:
        return plain(f"{alert.title} ({place})")
    mark = "" if alert.origin is Origin.LIVE else f"{alert.origin.upper()}: "
    return plain(f"{mark}{headline(alert.judgement.action, alert.judgement.drain)}: {alert.title} ({place})")


def description(alert: Alert) -> str:
    if alert.incident == STORE_ALARM:
        return "Agents keep their findings until the store recovers. `sentinel automation stop` still works."
    verdict = alert.judgement
    return plain(
        f"Incident {alert.incident} in cluster {alert.cluster}. Blame: {verdict.blame.replace('_', ' ')}; "
        f"confidence {verdict.confidence:.2f} [{verdict.source} {verdict.rule}]."
    )


def link(alert: Alert, address: str) -> str:
    return f"{address}/" if alert.incident == STORE_ALARM else f"{address}/incidents/{alert.incident}"


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
