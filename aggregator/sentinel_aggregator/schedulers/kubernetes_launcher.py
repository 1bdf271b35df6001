"""Runs tests as Jobs, one on each node of a group. A taint keeps new pods off the node meanwhile."""

from collections import defaultdict
from collections.abc import Collection, Set
from contextlib import suppress
from functools import partial
from http import HTTPStatus

from lightkube.resources.batch_v1 import Job
from lightkube.resources.core_v1 import Pod
from lightkube.types import CascadeType

from sentinel_aggregator.config.clusters import Kubernetes, Tests
from sentinel_aggregator.schedulers.kubernetes import must_leave, state_of
from sentinel_aggregator.schedulers.kubernetes_api import Json
from sentinel_aggregator.schedulers.kubernetes_jobs import KubernetesJobs, failure
from sentinel_aggregator.schedulers.launcher import PREFIX, JobSight, JobState, NodeSight, Sight, TestJob
from sentinel_aggregator.schedulers.names import SchedulerNames
from sentinel_aggregator.schedulers.scheduler import UnknownNode

TAINT = "node-sentinel/testing"
_RUN, _TAG, _SIZE = (f"node-sentinel/{name}" for name in ("run", "group", "size"))
# For more nodes than this, one list of the whole cluster is cheaper than a call for each.
_FEW = 16


class KubernetesLauncher(KubernetesJobs):
    lifts_drains = False

    def __init__(self, settings: Kubernetes, tests: Tests, names: SchedulerNames, timeout: float) -> None:
        super().__init__(settings, tests, names, timeout)
        self._tests = tests

    def look(self, token: str, nodes: Collection[str], seconds: float) -> Sight:
        found = self._nodes(nodes)
        where: list[Json] = [{"spec.nodeName": one["metadata"]["name"]} for one in found.values()]
        users = [
            pod for one in (where if len(where) <= _FEW else [{}]) for pod in self._pods("*", one, _uses_gpus)
        ]
        busy = {pod["spec"].get("nodeName") for pod in users}
        jobs, pods = (_by_group(self._listed(kind, {_RUN: token})) for kind in (Job, Pod))
        return Sight(
            {name for name, one in found.items() if token in _tokens(one)},
            {name: _node_sight(one, one["metadata"]["name"] in busy) for name, one in found.items()},
            {tag: _job_sight(tag, jobs[tag], pods[tag]) for tag in jobs.keys() | pods.keys()},
        )

    def reserve(self, token: str, nodes: Set[str], had: Set[str]) -> None:
        for node in sorted(nodes ^ had):
            self._change(node, partial(_tainted, token if node in nodes else None))

    def submit(self, job: TestJob) -> None:
        """A Job's name is its group's, and the Job stays until `remove`, so a second one is refused."""
        addresses = self._node(job.nodes[0]).get("status", {}).get("addresses", [])
        inside = (one["address"] for one in addresses if one["type"] == "InternalIP")
        first = next(inside, self._names.theirs(job.nodes[0]))
        labels = {_RUN: job.token, _TAG: job.tag, _SIZE: str(len(job.nodes))}
        for rank, node in enumerate(job.nodes):
            words = [*self._tests.command, *job.arguments(str(rank), f"[{first}]" if ":" in first else first)]
            self._create(f"{PREFIX}{job.tag}-{rank}", node, labels, words, job.seconds, None)

    def start(self, job: TestJob) -> None:
        """The node's kubelet starts a pod unasked."""

    def restore(self, job: TestJob) -> None:
        """No cordon is ever lifted."""

    def remove(self, job: TestJob) -> None:
        for rank in range(len(job.nodes)):
            with self._tolerating(HTTPStatus.NOT_FOUND) as api:
                name = f"{PREFIX}{job.tag}-{rank}"
                api.delete(Job, name, namespace=self._tests.namespace, cascade=CascadeType.BACKGROUND)

    def tokens(self) -> set[str]:
        return {token for one in self._all_nodes() for token in _tokens(one)}

    def _nodes(self, nodes: Collection[str]) -> dict[str, Json]:
        if len(nodes) > _FEW:
            listed = {self._names.ours(one["metadata"]["name"]): one for one in self._all_nodes()}
            return {name: listed[name] for name in nodes if name in listed}
        found = {}
        for name in nodes:
            with suppress(UnknownNode):
                found[name] = self._node(name)
        return found


def _tokens(node: Json) -> list[str]:
    return [one.get("value", "") for one in node.get("spec", {}).get("taints", []) if one["key"] == TAINT]


def _tainted(token: str | None, node: Json) -> Json:
    taints = [one for one in node.get("spec", {}).get("taints", []) if one["key"] != TAINT]
    taints += [{"key": TAINT, "value": token, "effect": "NoSchedule"}] * bool(token)
    return {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}}


def _uses_gpus(pod: Json) -> bool:
    """A pod with no GPU, such as the cluster's DNS, may never end, and a test does not wait for it."""
    spec = pod["spec"]
    containers = [*spec.get("initContainers", []), *spec.get("containers", [])]
    asked = [name for one in containers for name in one.get("resources", {}).get("limits", {})]
    gpus = spec.get("resourceClaims") or any("gpu" in name or "nvidia.com/" in name for name in asked)
    return bool(gpus) and must_leave(pod)


def _node_sight(node: Json, busy: bool) -> NodeSight:
    state, conditions = state_of(node), node.get("status", {}).get("conditions", [])
    not_ready = any(one["type"] == "Ready" and one["status"] != "True" for one in conditions)
    return NodeSight(state.out, state.reason, busy, "Kubernetes has it as not ready" * not_ready)


def _by_group(listed: list[Json]) -> dict[str, list[Json]]:
    groups = defaultdict(list)
    for one in listed:
        groups[one["metadata"]["labels"][_TAG]].append(one)
    return groups


def _job_sight(tag: str, jobs: list[Json], pods: list[Json]) -> JobSight:
    """A Job that was removed still counts until its pod has gone."""
    statuses = [pod.get("status", {}) for pod in pods]
    phases = {one.get("phase", "Pending") for one in statuses}
    placed = {pod["spec"]["nodeName"] for pod in pods}
    podless = [one for one in jobs if one["spec"]["template"]["spec"]["nodeName"] not in placed]
    phases |= {"Failed" if failure(one) or one["status"].get("succeeded") else "Pending" for one in podless}
    states = [box.get("state", {}) for one in statuses for box in one.get("containerStatuses", [])]
    said = [
        *(one.get("reason") for one in (*statuses, *map(failure, jobs))),
        *(one["waiting"].get("reason") for one in states if "waiting" in one),
        *(f"status {one['terminated']['exitCode']}" for one in states if "terminated" in one),
    ]
    if jobs and len(jobs) < int(jobs[0]["metadata"]["labels"][_SIZE]):
        state = JobState.PARTIAL
    elif phases <= {"Succeeded", "Failed"}:
        state = JobState.ENDED
    else:
        state = JobState.PENDING if "Pending" in phases else JobState.RUNNING
    return JobSight(PREFIX + tag, state, ", ".join(dict.fromkeys(filter(None, said))))
