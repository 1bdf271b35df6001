"""Runs commands on a node as Jobs, with the rights in packaging/kubernetes/jobs.yaml.

A pod that names its node bypasses the scheduler, so it runs on a cordoned node and preempts nothing.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import cast

from lightkube import ApiError, Client
from lightkube.resources.batch_v1 import Job
from lightkube.resources.core_v1 import Pod
from msgspec import Struct

from sentinel_aggregator.config.clusters import ON_NODE, Kubernetes, NodeJobs
from sentinel_aggregator.schedulers.kubernetes import PAUSED
from sentinel_aggregator.schedulers.kubernetes_api import Json, KubernetesApi
from sentinel_aggregator.schedulers.names import SchedulerNames
from sentinel_aggregator.schedulers.scheduler import Declined, Unreachable
from sentinel_shared.errors import Refusal
from sentinel_shared.yaml_files import read_yaml

# ssh's status for a connection that was cut, as by a reboot. A pod that lost its node reads the same.
CUT_OFF = 255
_HOST, _COMMAND = "/host", "node-sentinel/command"
# The GPU Operator's parts that hold the GPUs open. It removes each while its label is not `true`.
_CLIENTS = [
    f"nvidia.com/gpu.deploy.{name}"
    for name in ("device-plugin", "dcgm", "dcgm-exporter", "gpu-feature-discovery")
]
# The kubelet's limit comes first, because the Job's own deletes the pod and its output.
_LATER, _KEPT = 30, 86400
_LINES = 100_000


class Ended(Struct, frozen=True):
    """With neither a status nor trouble, the Job is gone and its result is unknown."""

    status: int | None = None
    trouble: str = ""
    output: bytes = b""


def pod_of(settings: NodeJobs) -> Json:
    """The site's PodSpec, or else one that runs the host's own programs."""
    if not settings.pod:
        mounts = [{"name": "host", "mountPath": _HOST}]
        return {
            "containers": [{"name": "run", "image": settings.image, "volumeMounts": mounts}],
            "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
        }
    match spec := read_yaml(Path(settings.pod)):
        case {"containers": [{"name": str(), "image": str()}, *_]}:
            return dict(spec)
    raise Refusal(f"{settings.pod} must be a pod's spec, with `containers` that have a name and an image")


class KubernetesJobs(KubernetesApi):
    def __init__(self, settings: Kubernetes, jobs: NodeJobs, names: SchedulerNames, timeout: float) -> None:
        super().__init__(settings, names, timeout)
        self._jobs, self._pod = jobs, pod_of(jobs)

    def begin(self, name: str, node: str, boot: str, command: Sequence[str], seconds: float) -> None:
        """The command runs only in that boot, because a kubelet may start its pod again after the next."""
        if tuple(command[:2]) != ON_NODE:
            command = [*ON_NODE, "run", "--", *command]
        words = [*ON_NODE, f"--boot={boot}", f"--host={_HOST if self._jobs.pod else '/'}", *command[2:]]
        if command[2:3] == ("reset",):
            self._relabel(node, "true", PAUSED, _CLIENTS)
        try:
            self._create(f"sentinel-{name}", node, {_COMMAND: name}, words, seconds, _KEPT)
        except Declined:
            self._relabel(node, PAUSED, "true")
            raise

    def ended(self, name: str, node: str, most: int) -> Ended | None:
        """Returns None while the command may still run. The output is cut after `most` bytes."""
        found = self._listed(Job, {_COMMAND: name})
        pods = self._listed(Pod, {_COMMAND: name})
        states = [
            box.get("state", {})
            for pod in pods
            for box in pod.get("status", {}).get("containerStatuses", [])
            if box["name"] == pod["spec"]["containers"][0]["name"]
        ]
        state = states[0] if states else {}
        failed = [one["status"] for one in pods if one.get("status", {}).get("phase") == "Failed"]
        refused = failed[0] if failed else {}
        if found and not ("terminated" in state or refused or failure(found[0])):
            return None
        self._relabel(node, PAUSED, "true")
        if not (found or "terminated" in state):
            return Ended()
        end = state.get("terminated", {})
        if refused.get("reason") == "DeadlineExceeded":
            return Ended(trouble="it was stopped: its pod took too long", output=self._log(pods[0], most))
        if "running" in state:
            return Ended(CUT_OFF)
        if not end or end.get("reason") == "StartError":
            about = end or state.get("waiting") or refused or failure(found[0])
            why = ": ".join(filter(None, [about.get("reason"), about.get("message")]))
            place = f"{self._jobs.namespace}/sentinel-{name}"
            return Ended(trouble=f"its Job {place} failed, with no result ({why[:300]})")
        output = self._log(pods[0], most) or end.get("message", "").encode()
        return Ended(CUT_OFF if end["exitCode"] > 128 else end["exitCode"], output=output)

    def _create(
        self, name: str, node: str, labels: Json, words: Sequence[str], seconds: float, kept: int | None
    ) -> None:
        first, *others = self._pod["containers"]
        words = words if self._jobs.pod else ["chroot", _HOST, *words]
        container = first | {
            # The kubelet expands `$(NAME)`.
            "command": [word.replace("$", "$$") for word in words],
            "args": [],
            "securityContext": {"privileged": True, "runAsUser": 0, "runAsNonRoot": False},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        pod = self._pod | {
            "nodeName": self._names.theirs(node),
            "restartPolicy": "Never",
            "activeDeadlineSeconds": math.ceil(seconds),
            "tolerations": [{"operator": "Exists"}],
            "automountServiceAccountToken": False,
            # To reach the host's init, to see other processes on the GPUs, and to test the host's network.
            "hostPID": True,
            "hostNetwork": True,
            "hostIPC": True,
            "containers": [container, *others],
        }
        spec = {
            "backoffLimit": 0,
            "activeDeadlineSeconds": math.ceil(seconds) + _LATER,
            "ttlSecondsAfterFinished": kept,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        about = {"name": name, "namespace": self._jobs.namespace, "labels": labels}
        with self._tolerating(HTTPStatus.CONFLICT) as api:
            api.create(cast("Job", Job.from_dict({"metadata": about, "spec": spec})))

    def _listed(self, kind: type[Job] | type[Pod], labels: Json) -> list[Json]:
        with self._api() as api:
            return [one.to_dict() for one in api.list(kind, namespace=self._jobs.namespace, labels=labels)]

    def _log(self, pod: Json, most: int) -> bytes:
        """The API server may have no route to the kubelet, and the exit status stands without the log."""
        found, box = bytearray(), pod["spec"]["containers"][0]["name"]
        with suppress(Unreachable), self._api() as api:
            for line in api.log(
                pod["metadata"]["name"], namespace=self._jobs.namespace, container=box, tail_lines=_LINES
            ):
                found += line.encode()
                if len(found) > most:
                    break
        return bytes(found)

    @contextmanager
    def _tolerating(self, status: HTTPStatus) -> Iterator[Client]:
        with self._api() as api:
            try:
                yield api
            except ApiError as error:
                if error.status.code != status:
                    raise


def failure(job: Json) -> Json:
    """The condition that says why a Job has failed. `Failed` waits for its pods, even on a dead node."""
    conditions = job.get("status", {}).get("conditions", [])
    failed = (one for one in conditions if one["type"] in ("FailureTarget", "Failed"))
    return next((one for one in failed if one["status"] == "True"), {})
