"""Answers what launches send through their agents. It is to them what the core's `receive` is to windows."""

import logging

import msgspec
from sqlalchemy.exc import SQLAlchemyError

from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.config.knowledge import Knowledge
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.launches import logbook
from sentinel_aggregator.launches.preflight import preflight
from sentinel_aggregator.launches.unknown_failures import UnknownFailures
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Unwritable
from sentinel_shared import wire
from sentinel_shared.allowance import Allowance
from sentinel_shared.errors import Refusal
from sentinel_shared.launch.questions import Message, Question
from sentinel_shared.launch.records import Launch
from sentinel_shared.secrets.records import masked

log = logging.getLogger(__name__)

# For one node, in units of `wire.errand_cost`: four of its users at their own limit.
RATE, BURST = 1.0, 1600.0

_MESSAGES: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


class LaunchRequests:
    """For one thread. Nothing that comes here makes or changes a finding, an incident or a node."""

    def __init__(self, core: CoreReader, settings: Knowledge, unknown_failures: UnknownFailures) -> None:
        self._core, self._settings, self._unknown_failures = core, settings, unknown_failures
        self._allowance: Allowance[str] = Allowance(RATE, BURST)

    def receive(self, sender: str, data: bytes, now: float) -> bytes:
        """An acknowledgement that lists it as bad tells the agent not to send it again."""
        core, request = self._core, 0
        try:
            errand = wire.decode_errand(data)
            request = errand.request
            answer = self._answer(self._admit(sender, len(data), now), errand, now)
        except (wire.Unreadable, Refusal) as error:
            core.counts["refused errand"] += 1
            return wire.encode(wire.Refused(request=request, reason=str(error)))
        except (SQLAlchemyError, Unwritable, OSError) as error:
            core.counts["refused not-stored"] += 1
            log.error("The store failed a launch: %s", type(error).__name__)
            return wire.encode(wire.Refused(request=request, reason="the aggregator's store failed"))
        except Exception as error:
            core.counts["errands bad"] += 1
            if not isinstance(error, wire.DECODE_ERRORS):
                log.exception("A launch's message could not be used")
            why = f"the aggregator cannot use that: {str(error)[:200]}"
            return wire.encode(wire.Ack(request=request, epoch=core.epoch, bad=(why,)))
        core.counts["errands"] += 1
        return wire.encode(wire.Ack(request=request, epoch=core.epoch, answer=wire.encode(answer)))

    def _admit(self, sender: str, size: int, now: float) -> Key:
        key = self._core.store.record(tables.keys, Key, sender)
        if key is None or key.revoked or key.importer:
            raise Refusal("only an enrolled node's key can speak for launches")
        if not self._allowance.spend(key.name, wire.errand_cost(size), now):
            raise Refusal("this node has launched too often; it passes in a minute")
        return key

    def _answer(self, key: Key, errand: wire.LaunchRequest, now: float) -> object:
        # An older launcher knows fewer shapes of secrets.
        message, origin = masked(_MESSAGES.decode(errand.body)), key.origins[0]
        if isinstance(message, Launch):
            logbook.record(self._core, key, errand.user, message, now)
            return None
        if isinstance(message, Question):
            return preflight(self._core, self._settings, origin, message, errand.user)
        return self._unknown_failures.ask(origin, key.name, errand.user, message, now)
