"""Drains and returns Kubernetes nodes, with the rights in packaging/kubernetes/rbac.yaml and no more."""

import re
import time
from collections.abc import Callable

from lightkube import ApiError
from lightkube.models.meta_v1 import DeleteOptions, ObjectMeta, Preconditions
from lightkube.resources.core_v1 import Pod

from sentinel_aggregator.config.clusters import Kubernetes
from sentinel_aggregator.schedulers.kubernetes_api import MANAGER, Json, KubernetesApi, timestamp
from sentinel_aggregator.schedulers.kubernetes_pods import alone, belongs, has_ended, named, pod_run
from sentinel_aggregator.schedulers.names import SchedulerNames
from sentinel_aggregator.schedulers.scheduler import (
    JobRun,
    SchedulerState,
    Unreachable,
)
from sentinel_shared.errors import Refusal

# The key of both our taint and the annotation that holds our reason.
MARK = "node-sentinel/drained"
CONDITION = "GPUFault"
# The value that we give the GPU Operator's labels during a reset.
PAUSED = "paused-for-gpu-reset"

_BY_UID = re.compile(r"(?:pod:)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_BY_OTHERS = "cordoned by "


class KubernetesScheduler(KubernetesApi):
    reboots = False

    def __init__(self, settings: Kubernetes, names: SchedulerNames, timeout: float) -> None:
        super().__init__(settings, names, timeout)
        self.evicts = settings.evict

    def runs(self, job: str) -> list[JobRun]:
        """Kubernetes forgets a pod once it is deleted."""
        asked, uid = named(job), _BY_UID.fullmatch(job)
        if asked:
            fields = {"metadata.name": asked[2]} if asked[1] == "pod" else {}
            pods = self._pods(asked[0], fields, lambda pod: belongs(pod_run(pod, self._names), *asked))
        elif uid:
            # The API cannot select by UID.
            pods = self._pods("*", {}, lambda pod: pod["metadata"]["uid"] == uid[1])
        else:
            raise Refusal(f"{job[:80]!r} is not a pod; give NAMESPACE/POD, NAMESPACE/KIND/NAME or a UID")
        return [alone(pod_run(pod, self._names)) for pod in pods]

    def node_state(self, node: str) -> SchedulerState:
        return state_of(self._node(node))

    def out(self) -> dict[str, str]:
        nodes = self._all_nodes({"spec.unschedulable": "true"})
        return {self._names.ours(one["metadata"]["name"]): state_of(one).reason for one in nodes}

    def jobs(self, node: str) -> list[str]:
        waits = ((pod, self.evicts and self._spared(pod)) for pod in self._workload(node))
        return [_pod_name(pod) + (f" (not evicted: {why})" if why else "") for pod, why in waits]

    def drain(self, node: str, reason: str) -> None:
        self._cordon(node, reason, lambda node_state: not node_state.out)

    def reclaim(self, node: str, was: str, reason: str) -> None:
        self._cordon(node, reason, lambda node_state: node_state.out and node_state.reason == was)

    def _cordon(self, node: str, reason: str, wanted: Callable[[SchedulerState], bool]) -> None:
        def cordon(seen: Json) -> Json | None:
            if not wanted(state_of(seen)):
                return None
            taints = [*_other_taints(seen), {"key": MARK, "effect": "NoSchedule"}]
            patch = _patch(seen, reason, {"unschedulable": True, "taints": taints})
            if state_of(seen).reason.startswith(_BY_OTHERS):
                patch["metadata"]["managedFields"] = list(
                    map(_without_cordon, seen["metadata"]["managedFields"])
                )
            return patch

        seen = self._change(node, cordon)
        if state_of(seen).reason == reason and not _has_condition(seen):
            now = timestamp(time.time())
            times = {"lastTransitionTime": now, "lastHeartbeatTime": now}
            self._set_condition(
                node, CONDITION, {"status": "True", "reason": "NodeSentinel", "message": reason, **times}
            )

    def evict(self, node: str) -> None:
        for pod in self._workload(node):
            about = pod["metadata"]
            if self._spared(pod) or "deletionTimestamp" in about:
                continue
            # Evict by UID, because a StatefulSet's next pod has the same name and may be on another node.
            eviction = Pod.Eviction(
                metadata=ObjectMeta(name=about["name"], namespace=about["namespace"]),
                deleteOptions=DeleteOptions(preconditions=Preconditions(uid=about["uid"])),
            )
            with self._api() as api:
                try:
                    api.create(eviction, name=about["name"])
                except ApiError as error:
                    # Tolerate a pod that is gone, that its disruption budget protects, or that has two
                    # budgets.
                    if error.status.code not in (404, 409, 429) and "PodDisruptionBudget" not in str(error):
                        raise

    def reboot(self, node: str) -> None:
        raise Unreachable("Kubernetes cannot reboot a node; that takes a site command")

    def resume(self, node: str, reason: str) -> None:
        def uncordon(seen: Json) -> Json | None:
            if not _annotation(seen):
                return None
            ours = {"unschedulable": None} if state_of(seen).reason == reason else {}
            return _patch(seen, None, {"taints": _other_taints(seen), **ours})

        self._relabel(node, PAUSED, "true")
        # Remove the condition first, so that after a crash the annotation still shows that cleanup is due.
        seen = self._node(node)
        if _annotation(seen) and _has_condition(seen):
            self._set_condition(node, CONDITION, {"$patch": "delete"})
        self._change(node, uncordon)

    def _spared(self, pod: Json) -> str | None:
        """Returns why evicting the pod would lose work, or None if it may be evicted."""
        about = pod["metadata"]
        if "deletionTimestamp" in about:
            return None
        if not (
            self._settings.force or any(one.get("controller") for one in about.get("ownerReferences", []))
        ):
            return "it has no controller"
        if not self._settings.delete_emptydir_data and _has_local_data(pod["spec"]):
            return "it has data in an emptyDir"
        return None

    def _workload(self, node: str) -> list[Json]:
        return self._pods("*", {"spec.nodeName": self._names.theirs(node)}, must_leave)


def state_of(node: Json) -> SchedulerState:
    marks = {"marked": bool(_annotation(node)), "unmarked": not _has_condition(node)}
    if not node.get("spec", {}).get("unschedulable"):
        return SchedulerState(False, _annotation(node), **marks)
    # The server records who last set each field, which shows a cordon that was lifted and made again.
    managers = {
        entry.get("manager", "")
        for entry in node["metadata"].get("managedFields", [])
        if "f:unschedulable" in entry.get("fieldsV1", {}).get("f:spec", {})
    }
    others = ", ".join(sorted(managers - {MANAGER}))
    return SchedulerState(
        True, f"{_BY_OTHERS}{others}" if others else _annotation(node) or "cordoned", **marks
    )


def _without_cordon(entry: Json) -> Json:
    """Setting a field to the value that it has leaves its old manager, so a hand-over must remove that."""
    fields = entry.get("fieldsV1", {})
    if "f:spec" not in fields:
        return entry
    spec = {name: value for name, value in fields["f:spec"].items() if name != "f:unschedulable"}
    return entry | {"fieldsV1": fields | {"f:spec": spec}}


def _annotation(node: Json) -> str:
    return str(node["metadata"].get("annotations", {}).get(MARK, ""))


def _has_condition(node: Json) -> bool:
    return any(one["type"] == CONDITION for one in node.get("status", {}).get("conditions", []))


def _other_taints(node: Json) -> list[Json]:
    return [taint for taint in node.get("spec", {}).get("taints", []) if taint["key"] != MARK]


def _patch(seen: Json, reason: str | None, spec: Json) -> Json:
    about = {"resourceVersion": seen["metadata"]["resourceVersion"], "annotations": {MARK: reason}}
    return {"metadata": about, "spec": spec}


def must_leave(pod: Json) -> bool:
    """A DaemonSet's pods and static pods belong to the node, and would come straight back."""
    about = pod["metadata"]
    daemon = any(owner["kind"] == "DaemonSet" for owner in about.get("ownerReferences", []))
    return not (daemon or "kubernetes.io/config.mirror" in about.get("annotations", {}) or has_ended(pod))


def _has_local_data(spec: Json) -> bool:
    """Nearly every GPU pod has an emptyDir in memory as /dev/shm, which holds no work of its own."""
    containers = [*spec.get("initContainers", []), *spec.get("containers", [])]
    mounts = [mount for one in containers for mount in one.get("volumeMounts", [])]
    elsewhere = {mount["name"] for mount in mounts if mount["mountPath"].rstrip("/") != "/dev/shm"}
    return any(
        "emptyDir" in volume and (volume["emptyDir"].get("medium") != "Memory" or volume["name"] in elsewhere)
        for volume in spec.get("volumes", [])
    )


def _pod_name(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
