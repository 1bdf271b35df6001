"""The webhook receiver. It gets every notice as JSON, signed as the Standard Webhooks specification says."""

import base64
import binascii
import hmac
import time
from typing import ClassVar
from urllib.parse import urlsplit

import msgspec

from sentinel_aggregator.config.endpoints import check_encrypted, read_secret
from sentinel_aggregator.paging import wording
from sentinel_aggregator.paging.outbox import AlertEvent, AlertNotice
from sentinel_aggregator.paging.posting import HttpReceiver, Poster
from sentinel_aggregator.paging.receiver import NoticeSender, SendContext, Sender
from sentinel_shared.documents import File
from sentinel_shared.errors import Refusal

MIN_SECRET = 16


class Webhook(HttpReceiver, frozen=True, kw_only=True):
    noun: ClassVar[str] = "a webhook"
    secret_file: File

    def __post_init__(self) -> None:
        super().__post_init__()
        # Many services use the URL's path or query as the credential, so either counts as a secret.
        parts = urlsplit(self.url)
        if parts.path.strip("/") or parts.query:
            check_encrypted(self.url, "url", self.allow_cleartext)

    def check(self) -> None:
        super().check()
        signing_key(self.secret_file)

    def sender(self, context: SendContext) -> Sender:
        return WebhookSender(self, context)


class WebhookSender(NoticeSender):
    def __init__(self, settings: Webhook, context: SendContext) -> None:
        super().__init__(context)
        self._url, self._key = settings.url, signing_key(settings.secret_file)
        self._poster = Poster(settings)

    def send_notice(self, notice: AlertNotice) -> None:
        body, sent = msgspec.json.encode(payload(notice, self.context.address)), str(int(time.time()))
        digest = hmac.digest(self._key, f"{notice.id}.{sent}.".encode() + body, "sha256")
        signature = f"v1,{base64.b64encode(digest).decode()}"
        headers = {"webhook-id": notice.id, "webhook-timestamp": sent, "webhook-signature": signature}
        self._poster.post(self._url, body, headers)

    def close(self) -> None:
        self._poster.close()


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
        "timestamp": wording.timestamp(notice.at),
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
            "began": wording.timestamp(alert.began),
            "reason": notice.reason,
            "merged_into": notice.merged_into,
        },
    }
