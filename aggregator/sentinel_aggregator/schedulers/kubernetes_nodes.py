"""Reads what Kubernetes knows of each node, and writes our condition and events on it."""

import time
from typing import cast

from lightkube.resources.core_v1 import Event
from msgspec import Struct

from sentinel_aggregator.schedulers.kubernetes import state_of
from sentinel_aggregator.schedulers.kubernetes_api import MANAGER, Json, KubernetesApi, timestamp
from sentinel_aggregator.schedulers.kubernetes_pods import pod_run
from sentinel_shared.nodes import Machine
from sentinel_shared.pods import PodRun

VERDICT = "NodeSentinelFault"
# The taints of Cluster Autoscaler, Karpenter, and the handlers of a cloud's notice to end a machine.
_LEAVING = frozenset(
    {
        "ToBeDeletedByClusterAutoscaler",
        "karpenter.sh/disrupted",
        "karpenter.sh/disruption",
        "cloud.google.com/impending-node-termination",
        "aws-node-termination-handler/spot-itn",
        "aws-node-termination-handler/asg-lifecycle-termination",
    }
)
_LABELS = {
    "rack": (
        "topology.kubernetes.io/rack",
        "cloud.google.com/gce-topology-subblock",
        "topology.rook.io/rack",
    ),
    "type": ("node.kubernetes.io/instance-type",),
}
_MAX_MESSAGE = 1000


class Shown(Struct, frozen=True):
    """Our condition on a node."""

    status: str
    reason: str
    message: str


class KubernetesNode(Struct, frozen=True):
    uid: str
    machine: Machine
    shown: Shown | None
    drained_by_us: bool


class KubernetesNodes(KubernetesApi):
    def members(self) -> dict[str, KubernetesNode]:
        return {self._names.ours(one["metadata"]["name"]): self._member(one) for one in self._all_nodes()}

    def member(self, node: str) -> KubernetesNode:
        return self._member(self._node(node))

    def pods_on(self, node: str) -> list[PodRun]:
        listed = self._pods("*", {"spec.nodeName": self._names.theirs(node)})
        return [pod_run(one, self._names) for one in listed]

    def show(self, node: str, shown: Shown | None, was: Shown | None, at: float) -> None:
        """None removes the condition."""
        condition: Json = {"$patch": "delete"}
        if shown:
            condition = {"status": shown.status, "reason": shown.reason, "message": shown.message}
            condition["lastHeartbeatTime"] = timestamp(at)
            if not was or was.status != shown.status:
                condition["lastTransitionTime"] = timestamp(at)
        self._set_condition(node, VERDICT, condition)

    def tell(self, node: str, uid: str, reason: str, text: str, warning: bool, at: float) -> None:
        """A node has no namespace, so its events go in `default`."""
        name = self._names.theirs(node)
        event = {
            "metadata": {"name": f"sentinel.{time.time_ns():x}", "namespace": "default"},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": text[:_MAX_MESSAGE],
            "source": {"component": MANAGER},
            "firstTimestamp": timestamp(at),
            "lastTimestamp": timestamp(at),
            "count": 1,
        }
        with self._api() as api:
            api.create(cast("Event", Event.from_dict(event)))

    def _member(self, node: Json) -> KubernetesNode:
        about, spec, status = node["metadata"], node.get("spec", {}), node.get("status", {})
        has, facts = about.get("labels", {}), status.get("nodeInfo", {})
        wanted = _LABELS | {ours: (theirs,) for ours, theirs in self._settings.labels.items()}
        labels = {ours: has[key] for ours, keys in wanted.items() for key in reversed(keys) if has.get(key)}
        machine = Machine(
            spec.get("providerID", ""),
            facts.get("systemUUID", "").lower(),
            facts.get("bootID", "").replace("-", ""),
            labels,
            "deletionTimestamp" in about or any(one["key"] in _LEAVING for one in spec.get("taints", [])),
        )
        ours = (one for one in status.get("conditions", []) if one["type"] == VERDICT)
        shown = (Shown(one["status"], one.get("reason", ""), one.get("message", "")) for one in ours)
        return KubernetesNode(about["uid"], machine, next(shown, None), state_of(node).marked)
