"""One cluster's rounds. No call to Kubernetes is made while the core's lock is held."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.view import Scope
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.mirror import machines, verdicts
from sentinel_aggregator.mirror.pods import PodKeeper
from sentinel_aggregator.schedulers.kubernetes_nodes import KubernetesNode, KubernetesNodes
from sentinel_aggregator.schedulers.scheduler import Declined, UnknownNode
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import finding_key
from sentinel_shared.durations import seconds
from sentinel_shared.incidents import FleetFinding

# In multiples of `waits.look`: how often all nodes are listed, and kept pods or a failed list tried again.
_LIST_EVERY, _FOLLOW_EVERY = 15, 5
# The most calls of one kind in a round, the nodes in one commit, and the events that may wait.
_CALLS, _CHUNK, _WAITING = 50, 200, 5000


class Mirror:
    def __init__(self, core: Core, scope: Scope, policy: Cluster, api: KubernetesNodes, address: str) -> None:
        self._core, self._scope, self._policy, self._api, self._address = core, scope, policy, api, address
        self._publishes = bool(policy.kubernetes and policy.kubernetes.publish)
        self._members: dict[str, KubernetesNode] = {}
        self._asked = self._listed = self._followed = -math.inf
        self._pods = PodKeeper(core, scope, api.pods_on)
        # Nodes to look at, oldest first: all that changed, and for pods, those in findings and the others.
        self._changed: dict[str, None] = {}
        self._hit: dict[str, None] = {}
        self._busy: dict[str, None] = {}
        # Nodes whose condition is to be written. Those that have a fault go first.
        self._unshown: set[str] = set()
        self._boots: dict[str, str | None] = {}
        self._events: deque[verdicts.Told] = deque(maxlen=_WAITING)
        with core.reading(core.now()) as fleet:
            for members in fleet.on_node.values():
                self._note_pods(fleet, list(members.values()))
            core.watchers.append(self._notice)

    def round(self) -> str:
        """Returns what Kubernetes refused. One missing right holds up no other part."""
        refused = []
        for part in (self._name_pods, self._list, self._review, self._show, self._tell):
            try:
                part()
            except Declined as error:
                refused.append(str(error))
        return "; ".join(refused)

    def _notice(self, fleet: Fleet) -> None:
        """Runs under the core's lock, as does every use of the nodes to look at."""
        batch = fleet.batch
        names = [(one.origin, one.name) for one in batch.nodes.values()]
        names += [(one.origin, one.node) for one in batch.members.values()]
        self._changed |= {node: None for origin, node in names if fleet.scope(origin, node) == self._scope}
        self._note_pods(fleet, list(batch.members.values()))
        for change in batch.changes if self._publishes else ():
            if change.origin is self._scope[0]:
                for one in verdicts.told(fleet, change, self._address):
                    node = fleet.nodes.get((self._scope[0], one.node))
                    if node and node.cluster == self._scope[1]:
                        self._events.append(one)

    def _note_pods(self, fleet: Fleet, members: list[FleetFinding]) -> None:
        for one in members:
            unnamed = len(one.pods) < sum(job.startswith("pod:") for job in one.jobs)
            if unnamed and one.incident and fleet.scope(one.origin, one.node) == self._scope:
                self._hit[one.node] = None

    def _is_due(self, last: float, looks: int) -> bool:
        return not 0 <= self._core.now() - last < looks * seconds(self._policy.waits.look)

    def _each(self, queue: dict[str, None], most: int, work: Callable[[str], None]) -> None:
        """A node whose work fails goes to the end of the queue."""
        with self._core.lock:
            taken = list(islice(queue, most))
        for node in taken:
            with self._core.lock:
                del queue[node]
            try:
                with suppress(UnknownNode):
                    work(node)
            except Exception:
                with self._core.lock:
                    queue[node] = None
                raise

    def _name_pods(self) -> None:
        """Pods are also learnt ahead of any fault, slowly, since a JobSet deletes a failed pod at once."""
        self._each(self._hit, _CALLS, self._look)
        if self._is_due(self._followed, _FOLLOW_EVERY):
            self._followed, self._busy = self._core.now(), self._busy | dict.fromkeys(self._pods.running)
        self._each(self._busy, 1, self._look)

    def _look(self, node: str) -> None:
        self._pods.look(node, self._core.now())

    def _list(self) -> None:
        if not (self._is_due(self._listed, _LIST_EVERY) and self._is_due(self._asked, _FOLLOW_EVERY)):
            return
        self._asked = self._core.now()
        with self._core.reading(self._core.now()) as fleet:
            ours = (one for one in fleet.nodes.values() if (one.origin, one.cluster) == self._scope)
            boots = {one.name: one.boot for one in ours}
        self._members, self._listed, self._boots = self._api.members(), self._core.now(), boots
        with self._core.lock:
            self._changed |= dict.fromkeys(boots)

    def _review(self) -> None:
        """Brings the nodes' records up to date with what Kubernetes last said."""
        core, origin = self._core, self._scope[0]
        with core.reading(core.now()) as fleet:
            boots = {name: fleet.nodes[origin, name].boot for name in self._changed}
            self._changed.clear()
        # A new boot may be a new machine's. A node that fails here is looked at again after the next list.
        for name in islice((one for one, boot in boots.items() if self._boots.get(one, "") != boot), _CALLS):
            with suppress(UnknownNode):
                self._members[name] = self._api.member(name)
            self._boots[name] = boots[name]
        names = list(boots)
        for first in range(0, len(names), _CHUNK):
            with core.writing(core.now()) as fleet:
                for name in names[first : first + _CHUNK]:
                    self._review_node(fleet, name)

    def _review_node(self, fleet: Fleet, name: str) -> None:
        key, member = (self._scope[0], name), self._members.get(name)
        if member:
            machines.seen(fleet, fleet.nodes[key], member.machine, member.drained_by_us)
        elif self._listed >= self._asked:  # a list that failed shows no node to be gone
            machines.missing(fleet, fleet.nodes[key], seconds(self._policy.waits.heartbeat))
        node = fleet.nodes[key]
        if node.retired:
            self._pods.forget(name)
        elif node.heartbeat:
            if self._pods.lacks(name, node.heartbeat.jobs):
                self._busy[name] = None
            if node.shelved:
                ids = [finding_key(*key, finding) for finding in node.shelved]
                machines.unshelve(
                    fleet, node, self._core.store.lookup(tables.findings, FleetFinding, ids).values()
                )
        if member and verdicts.shown(fleet, node, self._address) != member.shown and self._publishes:
            self._unshown.add(name)

    def _show(self) -> None:
        origin, now = self._scope[0], self._core.now()
        with self._core.reading(now) as fleet:
            names = sorted(self._unshown, key=lambda one: not fleet.on_node.get((origin, one)))[:_CALLS]
            due = {one: verdicts.shown(fleet, fleet.nodes[origin, one], self._address) for one in names}
        for name, shown in due.items():
            if (member := self._members.get(name)) and shown != member.shown:
                with suppress(UnknownNode):
                    self._api.show(name, shown, member.shown, now)
                self._members[name] = replace(member, shown=shown)
            self._unshown.discard(name)

    def _tell(self) -> None:
        """An event that fails is lost, and is never sent twice. The timeline has them all."""
        for _ in range(min(len(self._events), _CALLS)):
            one = self._events.popleft()
            if member := self._members.get(one.node):
                self._api.tell(one.node, member.uid, one.reason, one.text, one.warning, one.at)
