"""What reaches a webhook and an Alertmanager, through outages and restarts."""

import base64
import hashlib
import hmac
import time
from contextlib import closing

import pytest

from sentinel_aggregator.config.paging import Paging
from sentinel_aggregator.operations import incident_actions
from sentinel_aggregator.paging import outbox
from sentinel_aggregator.paging.receiver import SendContext, Undelivered
from sentinel_aggregator.paging.receivers.alertmanager import Alertmanager
from sentinel_aggregator.paging.receivers.webhook import Webhook
from sentinel_aggregator.paging.wording import timestamp
from sentinel_shared.api import Snooze
from sentinel_shared.documents import File
from support import logs
from support.receivers import Receiver
from support.reporting import JOBS_OWN, OFF_BUS, UNKNOWN, Centre

KEY = b"twenty-four bytes of key"
ADDRESS = "https://sentinel.example.org"


class Route:
    """One destination, driven by hand."""

    def __init__(self, receiver, chosen):
        self.centre, self.receiver, self._chosen = Centre(), receiver, chosen
        self._sender = None
        self.restart()

    def restart(self):
        self.centre.restart()
        core = self.centre.core
        self._outbox = outbox.AlertOutbox(
            core, "main", Paging(hold="0s"), self._chosen.at_least, self.centre.now
        )
        self.close()
        self._sender = self._chosen.sender(SendContext(ADDRESS, core.counts, time.time))

    def note(self):
        self._outbox.update(self.centre.now)

    def deliver(self):
        """Returns the bodies that were taken this time."""
        before = len(self.receiver.taken)
        self.note()
        while self._sender.send(self._outbox):
            pass
        return [post.json for post in self.receiver.taken[before:]]

    def fail(self, status):
        self.receiver.status = status
        with pytest.raises(Undelivered, match=f"HTTP {status}"):
            self.deliver()
        self.receiver.status = 200

    def close(self):
        if self._sender:
            self._sender.close()


@pytest.fixture
def hook(tmp_path):
    (tmp_path / "secret").write_text(f"whsec_{base64.b64encode(KEY).decode()}\n")
    with Receiver() as receiver:
        chosen = Webhook(url=f"{receiver.url}/in", secret_file=File(tmp_path / "secret"))
        with closing(Route(receiver, chosen)) as route:
            yield route


@pytest.fixture
def manager(tmp_path):
    (tmp_path / "header").write_text("Bearer letmein\n")
    with Receiver() as receiver:
        chosen = Alertmanager(
            url=f"{receiver.url}/", labels={"team": "gpu"}, authorization_file=File(tmp_path / "header")
        )
        with closing(Route(receiver, chosen)) as route:
            yield route


def story(bodies):
    return [(one["type"], one["data"]["incident"], one["data"]["reason"]) for one in bodies]


def states(bodies):
    now = timestamp(time.time())
    return [
        (
            one["labels"]["incident"],
            one["labels"]["severity"],
            "firing" if one["endsAt"] > now else "resolved",
        )
        for body in bodies
        for one in body
    ]


def test_a_notice_is_signed_and_links_to_its_incident(hook):
    hook.centre.fault("gpu-01", OFF_BUS)
    hook.centre.fault("gpu-02", JOBS_OWN)
    (body,) = hook.deliver()
    _, headers, content = hook.receiver.taken[0]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + content
    expected = base64.b64encode(hmac.new(KEY, signed, hashlib.sha256).digest()).decode()
    assert headers["webhook-signature"] == f"v1,{expected}"
    assert body["id"] == headers["webhook-id"]
    assert [body["data"][name] for name in ("link", "cluster", "severity")] == [
        f"{ADDRESS}/incidents/1",
        "east",
        "page",
    ]
    assert hook.deliver() == []


def test_all_that_happened_in_an_outage_arrives_in_order_after_a_restart(hook):
    number = hook.centre.fault("gpu-01", UNKNOWN)
    hook.fail(503)
    hook.centre.fault("gpu-01", logs.xid(79, logs.B))
    hook.fail(400)
    hook.centre.do(number, incident_actions.acknowledge)
    hook.restart()
    bodies = hook.deliver()
    assert story(bodies) == [
        ("alert.firing", 1, None),
        ("alert.changed", 1, None),
        ("alert.ended", 1, "acknowledged"),
    ]
    assert [one["sequence"] for one in bodies] == [1, 2, 3]
    assert len({post.body for post in hook.receiver.posts[:3]}) == 1, "every try is the same notice"
    hook.restart()
    assert hook.deliver() == [] and outbox.backlog(hook.centre.core.store, "main") == 0


def test_a_merge_fires_the_group_before_it_ends_the_parts(hook):
    for node in range(16):
        hook.centre.beat(f"gpu-{node:02}", rack=f"r{node // 8}")
    hook.centre.fault("gpu-00", OFF_BUS)
    hook.deliver()
    for node in range(1, 5):
        group = hook.centre.fault(f"gpu-{node:02}", OFF_BUS)
    bodies = hook.deliver()
    assert story(bodies) == [("alert.firing", group, None), ("alert.ended", 1, "merged")]
    assert bodies[1]["data"]["merged_into"] == group


def test_a_notice_that_is_rejected_for_good_does_not_block_the_rest(hook):
    hook.receiver.answer = lambda post: (422 if post.json["sequence"] == 1 else 200, b"", {})
    hook.centre.fault("gpu-01", OFF_BUS)
    hook.centre.fault("gpu-02", UNKNOWN)
    assert story(hook.deliver()) == [("alert.firing", 2, None)]
    assert hook.centre.core.counts[outbox.DROPPED] == 1


def test_a_full_outbox_drops_the_oldest_and_shows_the_gap(hook, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_WAITING", 2)
    for node, line in enumerate((OFF_BUS, UNKNOWN, logs.xid(119))):
        hook.centre.fault(f"gpu-{node}", line)
        hook.note()
    assert hook.centre.core.counts[outbox.DROPPED] == 1
    hook.restart()
    assert [one["sequence"] for one in hook.deliver()] == [2, 3]


def test_a_redirect_is_not_followed(hook):
    hook.receiver.answer = lambda _: (307, b"", {"location": f"{hook.receiver.url}/elsewhere"})
    hook.centre.fault("gpu-01", OFF_BUS)
    with pytest.raises(Undelivered, match="HTTP 307"):
        hook.deliver()
    assert [post.path for post in hook.receiver.posts] == ["/in"]


def test_an_alert_has_its_labels_and_its_link(manager):
    manager.centre.fault("gpu-01", OFF_BUS)
    ((alert,),) = manager.deliver()
    assert alert["labels"] == {
        "alertname": "SentinelIncident",
        "incident": "1",
        "cluster": "east",
        "severity": "page",
        "origin": "live",
        "kind": "node",
        "node": "gpu-01",
        "team": "gpu",
    }
    assert alert["generatorURL"] == f"{ADDRESS}/incidents/1"
    post = manager.receiver.taken[0]
    assert (post.path, post.headers["authorization"]) == ("/api/v2/alerts", "Bearer letmein")
    assert manager.deliver() == []


def test_a_new_severity_resolves_the_old_labels(manager):
    manager.centre.fault("gpu-01", UNKNOWN)
    assert states(manager.deliver()) == [("1", "ticket", "firing")]
    manager.centre.fault("gpu-01", logs.xid(79, logs.B))
    assert states(manager.deliver()) == [("1", "page", "firing"), ("1", "ticket", "resolved")]


def test_after_an_outage_alertmanager_gets_the_current_alerts_and_no_stale_page(manager):
    manager.centre.fault("gpu-01", UNKNOWN)
    manager.deliver()
    second = manager.centre.fault("gpu-02", OFF_BUS)
    manager.fail(500)
    manager.centre.do(second, incident_actions.acknowledge)
    assert states(manager.deliver()) == [("1", "ticket", "firing"), ("2", "page", "resolved")]


def test_what_ended_just_before_a_restart_is_still_resolved(manager):
    number = manager.centre.fault("gpu-01", OFF_BUS)
    manager.deliver()
    manager.centre.do(number, incident_actions.acknowledge)
    manager.restart()
    assert states(manager.deliver()) == [("1", "page", "resolved")]


def test_notices_and_their_numbers_go_with_an_export(hook):
    number = hook.centre.fault("gpu-01", OFF_BUS)
    hook.fail(503)
    hook.centre.move()
    hook.restart()
    hook.centre.do(number, incident_actions.acknowledge)
    assert [(one["sequence"], one["type"]) for one in hook.deliver()] == [
        (1, "alert.firing"),
        (2, "alert.ended"),
    ]


def test_an_end_is_repeated_with_each_repost_until_the_alert_fires_again(manager):
    number = manager.centre.fault("gpu-01", OFF_BUS)
    manager.deliver()
    manager.centre.do(number, incident_actions.snooze, Snooze(duration="1h"))
    assert states(manager.deliver()) == [("1", "page", "resolved")]
    manager.centre.fault("gpu-02", UNKNOWN)
    manager.fail(500)
    assert states(manager.deliver()) == [("2", "ticket", "firing"), ("1", "page", "resolved")]
    manager.centre.wait(3601)
    manager.fail(500)
    assert states(manager.deliver()) == [("1", "page", "firing"), ("2", "ticket", "firing")]
