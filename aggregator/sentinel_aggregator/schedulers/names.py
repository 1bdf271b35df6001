"""Maps node names between agents and the scheduler, and refuses a name that could match several nodes."""

import re

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.schedulers.scheduler import UnknownNode
from sentinel_shared.hostlist import NAME


class SchedulerNames:
    def __init__(self, cluster: Cluster) -> None:
        self._theirs, self._suffix = cluster.names, cluster.suffix
        self._ours = {theirs: ours for ours, theirs in cluster.names.items()}

    def theirs(self, node: str) -> str:
        name = self._theirs.get(node, node + self._suffix)
        # To Slurm, ALL is every node.
        if not re.fullmatch(NAME, name) or name.upper() == "ALL":
            raise UnknownNode(f"{name[:80]!r} cannot be used as the name of one node")
        if self._ours.get(name, node) != node:
            raise UnknownNode(f"`names` gives the name {name} to {self._ours[name]}")
        return name

    def ours(self, name: str) -> str:
        return self._ours.get(name, name.removesuffix(self._suffix))
