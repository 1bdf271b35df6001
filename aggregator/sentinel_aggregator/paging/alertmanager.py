"""Keeps one Alertmanager's alerts equal to ours. It is sent how things stand, not their history."""

import time
from collections import Counter
from collections.abc import Callable

import msgspec

from sentinel_aggregator.config.paging import Alertmanager
from sentinel_aggregator.paging import wording
from sentinel_aggregator.paging.alerts import Alert
from sentinel_aggregator.paging.outbox import Queue
from sentinel_aggregator.paging.posting import Poster
from sentinel_shared.durations import seconds
from sentinel_shared.incidents import Kind

ALERT_NAME = "SentinelIncident"
# An alert outlives its last post by this many seconds. Were it short, our own restart would resolve them all.
LIFETIME = 6 * 3600
# Alertmanager ignores an end that is not past by its own clock. So an end is dated this much before its
# time as we know it, and is repeated for a while, in case a proxy's clock has misled us.
_MARGIN, _REPEAT_ENDS_FOR = 2.0, 15 * 60
_AT_ONCE = 500


class AlertmanagerSender:
    def __init__(
        self,
        chosen: Alertmanager,
        address: str,
        poster: Poster,
        counts: Counter[str],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._chosen, self._address, self._poster, self._counts = chosen, address, poster, counts
        self._url, self._clock = f"{chosen.url.rstrip('/')}/api/v2/alerts", clock
        self._repost_at = 0.0
        # By their labels, each with the monotonic time of its end.
        self._ended: dict[tuple[tuple[str, str], ...], tuple[Alert, float]] = {}

    def send(self, outbox: Queue) -> bool:
        """True if more may be waiting."""
        notices, standing = outbox.peek(_AT_ONCE)
        # Until this round has worked, assume that it restarted and has forgotten everything.
        repost_at, self._repost_at = self._repost_at, 0.0
        began, now = time.monotonic(), self._its_time()
        reposting = began >= repost_at
        touched = [alert for one in notices for alert in (one.before, one.alert) if alert]
        firing = standing.keys() if reposting else standing.keys() & {one.incident for one in touched}
        self._ended |= {tuple(labels(old).items()): (old, began) for old in touched}
        # Its labels are an alert's identity, so one whose labels have changed must end under the old.
        self._ended = {
            name: (old, at)
            for name, (old, at) in self._ended.items()
            if began - at < _REPEAT_ENDS_FOR
            and (old.incident not in standing or labels(standing[old.incident]) != dict(name))
        }
        posts = [self._render(standing[number], now, now + LIFETIME) for number in sorted(firing)]
        for old, at in self._ended.values():
            if reposting or at == began:
                ends = now - (began - at) - _MARGIN
                posts.append(self._render(old, ends, ends))
        # An empty repost still shows that it can be reached, before a page depends on that.
        for start in range(0, max(len(posts), reposting), _AT_ONCE):
            self._poster.post(self._url, msgspec.json.encode(posts[start : start + _AT_ONCE]))
        # If its answer shows that the posts were dated by a wrong clock, the next round posts all again.
        misdated = posts and abs(self._its_time() - now - (time.monotonic() - began)) > _MARGIN
        outbox.taken(notices)
        self._counts["notices delivered"] += len(notices)
        if not misdated:
            self._repost_at = time.monotonic() + seconds(self._chosen.repost) if reposting else repost_at
        return len(notices) == _AT_ONCE

    def _its_time(self) -> float:
        return self._poster.its_time() or self._clock()

    def _render(self, alert: Alert, now: float, ends: float) -> dict[str, object]:
        link = wording.link(alert, self._address)
        return {
            "labels": self._chosen.labels | labels(alert),
            "annotations": {
                "summary": wording.summary(alert),
                "description": wording.description(alert),
                "action": alert.judgement.action,
                "failure_class": alert.failure_class or "",
                "nodes": wording.plain(alert.nodes),
                "link": link,
            },
            "startsAt": wording.moment(min(alert.began, now)),
            "endsAt": wording.moment(ends),
            "generatorURL": link,
        }


def labels(alert: Alert) -> dict[str, str]:
    """Of these, only the severity changes while an incident lasts, and that should be routed anew."""
    about = {"node": alert.node} if alert.kind is Kind.NODE else {"subject": alert.subject or ""}
    return {
        "alertname": ALERT_NAME,
        "incident": str(alert.incident),
        "cluster": wording.plain(alert.cluster),
        "severity": alert.severity,
        "origin": alert.origin,
        "kind": alert.kind,
        **{name: wording.plain(value) for name, value in about.items()},
    }
