"""What Kubernetes says of a pod that used a GPU."""

from collections.abc import Sequence

from msgspec import Struct

# The state of a pod that was deleted before it was seen to end, as by an eviction.
DELETED = "Deleted"
# The endings of the kinds whose pods work on one task. The replicas of a service fail apart from each other.
_BATCH = ("Job", "JobSet", "RayCluster")


class PodName(Struct, frozen=True, omit_defaults=True):
    # As in `Process.job`.
    job: str
    namespace: str
    name: str
    # The workloads that own it, outermost first, such as `JobSet/train` and `Job/train-workers-0`.
    owners: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        owner = f" of {self.owners[0].replace('/', ' ')}" if self.owners else ""
        return f"{self.namespace}/{self.name}{owner}"

    @property
    def workload(self) -> str:
        """The job that it is a part of, as `sentinel why` takes it. A pod that works alone is its own job."""
        if self.owners and self.owners[0].partition("/")[0].endswith(_BATCH):
            return f"{self.namespace}/{self.owners[0]}".lower()
        return self.job

    @property
    def path(self) -> str:
        """Each name that finds the pod is a part of this."""
        return "/".join([self.namespace, *self.owners, "pod", self.name, ""]).lower()


class PodRun(PodName, frozen=True, omit_defaults=True):
    state: str = ""
    node: str | None = None
    start: float | None = None
    end: float | None = None
    # The name that its processes see as their host's, if that is not the pod's own.
    hostname: str | None = None
    # How often its JobSet had restarted.
    restart: str = ""
    # The containers that have restarted, and so have an earlier log.
    restarted: tuple[str, ...] = ()

    @property
    def named(self) -> PodName:
        return PodName(self.job, self.namespace, self.name, self.owners)


def workloads(jobs: tuple[str, ...], pods: Sequence[PodName]) -> tuple[str, ...]:
    """The jobs, with each named pod's workload in its place."""
    if not pods:
        return jobs
    whole = {pod.job: pod.workload for pod in pods}
    return tuple(dict.fromkeys(whole.get(job, job) for job in jobs))


def with_workloads(jobs: tuple[str, ...], pods: Sequence[PodName]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(jobs + workloads(jobs, pods))) if pods else jobs


def listed(pods: Sequence[PodName], most: int) -> str:
    return ", ".join(pod.text for pod in pods[:most]) + ", ..." * (len(pods) > most)
