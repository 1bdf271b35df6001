"""Asks the BMCs of silent nodes why, a few at a time and never under the core's lock."""

import logging
import math
import shutil
import ssl
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from urllib.parse import urlsplit

from sentinel_aggregator.config.bmc import IPMI, Bmcs
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.view import FleetView, NodeId, Scope
from sentinel_aggregator.ingest import bmc_answers
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.operations import proposals
from sentinel_aggregator.repair.cluster_backend import ClusterBackend
from sentinel_shared.bmc import remote
from sentinel_shared.bmc.answer import Answer, Cause
from sentinel_shared.bmc.ipmitool import Ipmitool
from sentinel_shared.bmc.redfish_client import RedfishClient
from sentinel_shared.bmc.sensors import BmcError
from sentinel_shared.documents import read_text
from sentinel_shared.durations import seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Statement
from sentinel_shared.incidents import Proposal
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.terminal import explain
from sentinel_shared.vocabulary import Action, Source

log = logging.getLogger(__name__)

AT_ONCE = 16
# The pause before a BMC is asked again is as long as its node's silence so far, within these bounds.
SOONEST, _LATEST = 120.0, 3600.0


def password_of(settings: Bmcs) -> str:
    return read_text(Path(settings.password_file)).rstrip("\r\n") if settings.password_file else ""


def check(settings: Bmcs) -> None:
    """Reads the files that the settings name, and looks for ipmitool. It asks no BMC."""
    if not (settings.user and password_of(settings)):
        raise Refusal("a cluster's `bmc` needs a `user`, and a `password_file` that is not empty")
    try:
        ssl.create_default_context(cafile=settings.certificate)
    except OSError as error:
        raise Refusal(f"{settings.certificate} cannot be read as a certificate: {error}") from None
    addresses = [settings.address or "", *settings.addresses.values()]
    if any(one.startswith(IPMI) for one in addresses) and not shutil.which("ipmitool"):
        raise Refusal("a BMC's address begins with ipmi://, so ipmitool must be installed")


def bmc_of(settings: Bmcs | None, node: str) -> remote.Bmc | None:
    """The BMC's deadline starts with this call. The password is read for each request, so it can change."""
    if not (settings and (address := settings.address_of(node))):
        return None
    parts = urlsplit(address)

    def login() -> tuple[str, str]:
        try:
            return settings.user, password_of(settings)
        except (Refusal, OSError) as error:
            raise BmcError(f"the BMC was not asked: {explain(error)}") from None

    def tool(deadline: float) -> Ipmitool:
        return Ipmitool(deadline, parts.hostname, parts.port or 623, *login(), settings.ipmitool_options)

    def client(deadline: float) -> RedfishClient:
        return RedfishClient(address, deadline, *login(), settings.certificate)

    if address.startswith(IPMI):
        return remote.IpmiBmc(address, seconds(settings.deadline), tool)
    return remote.RedfishBmc(address, seconds(settings.deadline), client)


def in_thread(task: Callable[[], None]) -> None:
    """A pool's threads would make the aggregator wait for a slow BMC before it exits."""
    threading.Thread(target=task, name="bmc", daemon=True).start()


class Asker:
    def __init__(
        self,
        core: CoreWriter,
        backends: Mapping[Scope, ClusterBackend],
        clock: Callable[[], float],
        start: Callable[[Callable[[], None]], object] = in_thread,
    ) -> None:
        """Only the nodes of these scopes are asked about."""
        self._core, self._backends, self._clock, self._start = core, backends, clock, start
        self._asked: dict[NodeId, float] = {}
        self._waiting: set[NodeId] = set()
        self._answers: SimpleQueue[tuple[NodeRecord, Answer | None]] = SimpleQueue()

    def work(self) -> None:
        """Records the answers that have come, in one commit, and asks the BMCs that are due."""
        answers = [self._answers.get() for _ in range(self._answers.qsize())]
        self._waiting -= {(node.origin, node.name) for node, _ in answers}
        if answers:
            with self._core.writing(self._clock()) as fleet:
                for node, answer in answers:
                    self._record(fleet, node, answer)
        with self._core.reading(self._clock()) as view:
            due = self._due(view)
        for node in due:
            self._asked[node.origin, node.name] = self._clock()
            self._waiting.add((node.origin, node.name))
            self._start(partial(self._ask, node))

    def _due(self, fleet: FleetView) -> list[NodeRecord]:
        """Nodes that have waited longest come first, and a lone one comes before a rack's."""
        now, silent = self._clock(), {name: one for name, one in fleet.nodes.items() if one.silent}
        self._asked = {name: at for name, at in self._asked.items() if name in silent}
        due = []
        for name, node in silent.items():
            backend, asked = self._backends.get((node.origin, node.cluster)), self._asked.get(name, -math.inf)
            pause = min(max(asked - (last_heard(node) or 0), SOONEST), _LATEST)
            if not (backend and backend.policy.bmc) or name in self._waiting or now - asked < pause:
                continue
            if not (node.retired or fleet.in_maintenance(*name, now)):
                due.append((asked, any(one.shared for one in fleet.open_on(*name)), name))
        return [silent[name] for *_, name in sorted(due)[: AT_ONCE - len(self._waiting)]]

    def _ask(self, node: NodeRecord) -> None:
        answer = None
        try:
            bmc = self._backends[node.origin, node.cluster].bmc(node.name)
            answer = remote.ask(bmc, last_heard(node), self._clock) if bmc else None
        except Exception:
            log.exception("Asking the BMC of %s failed", node.name)
        self._answers.put((node, answer))

    def _record(self, fleet: Fleet, asked: NodeRecord, answer: Answer | None) -> None:
        node = fleet.nodes[asked.origin, asked.name]
        # The node may have reported while its BMC was being asked.
        if not (answer and node.silent and node.heard == asked.heard):
            return
        if silence := bmc_answers.record(fleet, node, answer):
            policy = self._backends[node.origin, node.cluster].policy
            cycles = policy.acts and policy.bmc and policy.bmc.power_cycle
            proposals.propose(fleet, silence.incident, Source.RULE, _proposal(answer) if cycles else None)


def last_heard(node: NodeRecord) -> float | None:
    """A restart of the aggregator forgets when a node was heard, but an earlier answer has the time."""
    return node.heard or (node.bmc.since if node.bmc else None)


def _proposal(answer: Answer) -> Proposal | None:
    """With no crash logged, only a person can tell a hung node from one that is cut off or switched off."""
    if answer.cause not in (Cause.ON, Cause.OFF):
        return None
    doubt = "it is hung, and not only cut off" if answer.powered else "nobody means it to be off"
    text = f"{answer.text} If {doubt}, approve: it is drained, and restarted once it has no job."
    return Proposal(Action.REBOOT_NODE, 0.5, Statement(text, Source.RULE, "bmc", answer.source))
