"""Answers the requests that `sentinel-launch` sends through its node's agent, and those of Slurm's epilog."""

import logging
from collections.abc import Mapping

import msgspec
from sqlalchemy.exc import SQLAlchemyError

from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.config.knowledge import Knowledge
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.launches import launch_store
from sentinel_aggregator.launches.preflight import preflight
from sentinel_aggregator.launches.unknown_failures import UnknownFailures
from sentinel_aggregator.operations import job_records
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Unwritable
from sentinel_shared import wire
from sentinel_shared.allowance import RateLimiter
from sentinel_shared.errors import Refusal
from sentinel_shared.launch.questions import Message, Question
from sentinel_shared.launch.records import Launch
from sentinel_shared.secrets.records import masked
from sentinel_shared.why import EPILOG, EndedJob

log = logging.getLogger(__name__)

# The rate limit for one node, in units of a launch request's cost: four times the limit for one user.
RATE, BURST = 1.0, 1600.0

_MESSAGES: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


class LaunchRequests:
    """Not thread-safe. A launch request never changes a finding, an incident or a node."""

    def __init__(
        self,
        core: CoreWriter,
        settings: Knowledge,
        unknown_failures: UnknownFailures,
        clusters: Mapping[str, Cluster] | None = None,
    ) -> None:
        self._core, self._settings, self._unknown_failures = core, settings, unknown_failures
        self._clusters = clusters or {}
        self._allowance: RateLimiter[str] = RateLimiter(RATE, BURST)

    def receive(self, sender: str, data: bytes, now: float) -> bytes:
        """Returns the encoded reply. An ack with `bad` set tells the agent not to send the request again."""
        core, request_id = self._core, 0
        try:
            request = wire.decode_launch_request(data)
            request_id = request.request
            answer = self._answer(self._admit(sender, len(data), now), request, now)
        except (wire.Unreadable, Refusal) as error:
            core.counts["refused errand"] += 1
            return wire.encode(wire.Refused(request=request_id, reason=str(error)))
        except (SQLAlchemyError, Unwritable, OSError) as error:
            core.counts["refused not-stored"] += 1
            log.error("The store failed a launch: %s", type(error).__name__)
            return wire.encode(wire.Refused(request=request_id, reason="the aggregator's store failed"))
        except Exception as error:
            core.counts["errands bad"] += 1
            if not isinstance(error, wire.DECODE_ERRORS):
                log.exception("A launch's message could not be used")
            why = f"the aggregator cannot use that: {str(error)[:200]}"
            return wire.encode(wire.Ack(request=request_id, epoch=core.epoch, bad=(why,)))
        core.counts["errands"] += 1
        return wire.encode(wire.Ack(request=request_id, epoch=core.epoch, answer=wire.encode(answer)))

    def _admit(self, sender: str, size: int, now: float) -> Key:
        key = self._core.store.record(tables.keys, Key, sender)
        if key is None or key.revoked or key.importer:
            raise Refusal("only an enrolled node's key may send launch requests")
        if not self._allowance.spend(key.name, wire.launch_request_cost(size), now):
            raise Refusal("this node has launched too often; try again in a minute")
        return key

    def _answer(self, key: Key, request: wire.LaunchRequest, now: float) -> object:
        if request.user == EPILOG:
            ended = masked(msgspec.msgpack.decode(request.body, type=EndedJob))
            try:
                job_records.from_epilog(self._core, self._clusters, key, ended, now)
            except Refusal as error:
                raise msgspec.ValidationError(
                    str(error)
                ) from None  # so that the agent does not send it again
            return None
        # Masked again here, because an older launcher recognises fewer kinds of secrets.
        message, origin = masked(_MESSAGES.decode(request.body)), key.origins[0]
        if isinstance(message, Launch):
            launch_store.save(self._core, key, request.user, message, now)
            return None
        if isinstance(message, Question):
            return preflight(self._core, self._settings, origin, message, request.user)
        return self._unknown_failures.ask(origin, key.name, request.user, message, now)
