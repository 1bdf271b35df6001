"""Sends a webhook every notice, in order and at least once, signed as Standard Webhooks lays down."""

import base64
import binascii
import hmac
import logging
import time
from collections import Counter

import msgspec

from sentinel_aggregator.config.endpoints import read_secret
from sentinel_aggregator.config.paging import Webhook
from sentinel_aggregator.paging import wording
from sentinel_aggregator.paging.outbox import DROPPED, AlertEvent, AlertNotice, Queue
from sentinel_aggregator.paging.posting import Poster, Undelivered
from sentinel_shared.errors import Refusal

log = logging.getLogger(__name__)

MIN_SECRET = 16
# These say that this one notice will never do, and it must not hold up the rest. 400 is not among
# them: many receivers answer so to a wrong signature, and every notice would be lost.
_NEVER = (413, 422)
# They share one commit, so a kill can repeat this many.
_AT_ONCE = 50


class WebhookSender:
    def __init__(self, chosen: Webhook, address: str, poster: Poster, counts: Counter[str]) -> None:
        self._url, self._address, self._poster, self._counts = chosen.url, address, poster, counts
        self._key = signing_key(chosen.secret_file)

    def send(self, outbox: Queue) -> bool:
        """True if more may be waiting."""
        notices, _ = outbox.peek(_AT_ONCE)
        done = []
        try:
            for notice in notices:
                self._deliver(notice)
                done.append(notice)
        finally:
            outbox.taken(done)
        return len(notices) == _AT_ONCE

    def _deliver(self, notice: AlertNotice) -> None:
        body, sent = msgspec.json.encode(payload(notice, self._address)), str(int(time.time()))
        digest = hmac.digest(self._key, f"{notice.id}.{sent}.".encode() + body, "sha256")
        signature = f"v1,{base64.b64encode(digest).decode()}"
        headers = {"webhook-id": notice.id, "webhook-timestamp": sent, "webhook-signature": signature}
        try:
            self._poster.post(self._url, body, headers)
            self._counts["notices delivered"] += 1
        except Undelivered as error:
            if error.status not in _NEVER:
                raise
            log.error("Dropped a webhook's notice of incident %d: %s", notice.alert.incident, error)
            self._counts[DROPPED] += 1


def signing_key(path: str) -> bytes:
    secret = read_secret(path)
    try:
        key = base64.b64decode(secret[6:], validate=True) if secret.startswith("whsec_") else secret.encode()
    except binascii.Error:
        raise Refusal(f"{path}: what follows `whsec_` must be base64") from None
    if len(key) < MIN_SECRET:
        raise Refusal(f"{path}: a secret needs at least {MIN_SECRET} bytes; `openssl rand -hex 24` makes one")
    return key


def payload(notice: AlertNotice, address: str) -> dict[str, object]:
    alert, verdict = notice.alert, notice.alert.judgement
    link = wording.link(alert, address)
    lead = f"Ended ({notice.reason}): " if notice.event is AlertEvent.ENDED else ""
    return {
        "type": f"alert.{notice.event}",
        "id": notice.id,
        "sequence": notice.sequence,
        "timestamp": wording.moment(notice.at),
        "text": f"{lead}{wording.summary(alert)} {link}",
        "data": {
            "incident": alert.incident,
            "link": link,
            "cluster": wording.plain(alert.cluster),
            "severity": alert.severity,
            "origin": alert.origin,
            "kind": alert.kind,
            "title": wording.plain(alert.title),
            "action": verdict.action,
            "drain": verdict.drain,
            "blame": verdict.blame,
            "confidence": verdict.confidence,
            "source": verdict.source,
            "rule": wording.plain(verdict.rule),
            "failure_class": alert.failure_class,
            "subject": alert.subject and wording.plain(alert.subject),
            "node": alert.node,
            "nodes": alert.nodes,
            "node_count": alert.node_count,
            "device": alert.device and wording.plain(alert.device),
            "began": wording.moment(alert.began),
            "reason": notice.reason,
            "merged_into": notice.merged_into,
        },
    }
