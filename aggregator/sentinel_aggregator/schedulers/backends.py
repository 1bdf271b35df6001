"""Makes a cluster's scheduler from its settings, as in `scheduler_of(settings.clusters[name])`."""

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.schedulers.names import SchedulerNames
from sentinel_aggregator.schedulers.scheduler import Scheduler, Unreachable
from sentinel_aggregator.schedulers.slurm import SlurmScheduler
from sentinel_shared.durations import seconds
from sentinel_shared.errors import Refusal


def check(cluster: Cluster) -> None:
    """Refuses a kubeconfig that could not be used."""
    if cluster.kubernetes and cluster.kubernetes.kubeconfig:
        from sentinel_aggregator.schedulers import kubeconfig

        try:
            kubeconfig.read(cluster.kubernetes)
        except Unreachable as error:
            raise Refusal(str(error)) from None


def scheduler_of(cluster: Cluster) -> Scheduler | None:
    """Returns None if the cluster has no scheduler. It connects at the first call, and must be closed."""
    names, timeout = SchedulerNames(cluster), seconds(cluster.waits.scheduler)
    if cluster.kubernetes:
        # Imported here because lightkube is slow to import, and a Slurm site does not need it.
        from sentinel_aggregator.schedulers.kubernetes import KubernetesScheduler

        return KubernetesScheduler(cluster.kubernetes, names, timeout)
    return SlurmScheduler(cluster.slurm, names, timeout) if cluster.slurm else None
