"""The connection to Kubernetes' API, and the reading and patching of nodes that all its callers share."""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

import httpx2
from lightkube import ApiError, Client, ConfigError
from lightkube.resources.core_v1 import Node, Pod

from sentinel_aggregator.config.clusters import Kubernetes
from sentinel_aggregator.schedulers import kubeconfig
from sentinel_aggregator.schedulers.names import SchedulerNames
from sentinel_aggregator.schedulers.scheduler import Declined, UnknownNode, Unreachable

MANAGER = "node-sentinel"
_CONFLICTS, _PAGE = 5, 500

# An object as the API writes it.
Json = dict[str, Any]


class KubernetesApi:
    def __init__(self, settings: Kubernetes, names: SchedulerNames, timeout: float) -> None:
        self._settings, self._names, self._timeout = settings, names, timeout
        self._client: Client | None = None
        self._expires = -math.inf
        self._connecting = threading.Lock()

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _all_nodes(self, fields: Json | None = None) -> Iterator[Json]:
        with self._api() as api:
            yield from (one.to_dict() for one in api.list(Node, fields=fields, chunk_size=_PAGE))

    def _node(self, node: str) -> Json:
        name = self._names.theirs(node)
        with self._api() as api:
            try:
                return dict(api.get(Node, name).to_dict())
            except ApiError as error:
                if error.status.code == HTTPStatus.NOT_FOUND:
                    raise UnknownNode(f"Kubernetes has no node {name}") from None
                raise

    def _change(self, node: str, patch_for: Callable[[Json], Json | None]) -> Json:
        """Retries on a conflict: a patch replaces all taints, so it fits only one resource version."""
        for _ in range(_CONFLICTS):
            seen = self._node(node)
            if (patch := patch_for(seen)) is None:
                return seen
            with self._api() as api:
                try:
                    return dict(api.patch(Node, seen["metadata"]["name"], patch).to_dict())
                except ApiError as error:
                    if error.status.code != HTTPStatus.CONFLICT:
                        raise
        raise Unreachable(f"others changed {node} {_CONFLICTS} times while we tried to")

    def _relabel(self, node: str, old: str, new: str, keys: Collection[str] | None = None) -> None:
        def relabel(seen: Json) -> Json | None:
            about = seen["metadata"]
            having = (key for key, value in about.get("labels", {}).items() if value == old)
            labels = {key: new for key in having if keys is None or key in keys}
            patch = {"metadata": {"resourceVersion": about["resourceVersion"], "labels": labels}}
            return patch if labels else None

        self._change(node, relabel)

    def _set_condition(self, node: str, kind: str, condition: Json) -> None:
        patch = {"status": {"conditions": [{"type": kind, **condition}]}}
        with self._api() as api:
            try:
                api.patch(Node.Status, self._names.theirs(node), patch)
            except ApiError as error:
                if error.status.code == HTTPStatus.NOT_FOUND:
                    raise UnknownNode(f"Kubernetes has no node {node}") from None
                raise

    def _pods(self, namespace: str, fields: Json, wanted: Callable[[Json], bool] = bool) -> list[Json]:
        with self._api() as api:
            listed = api.list(Pod, namespace=namespace, fields=fields, chunk_size=_PAGE)
            return [pod for one in listed if wanted(pod := one.to_dict())]

    @contextmanager
    def _api(self) -> Iterator[Client]:
        with self._connecting:
            if not self._client or time.time() >= self._expires:
                self._client, self._expires = self._connect()
            client = self._client
        try:
            yield client
        except httpx2.TimeoutException:
            raise Unreachable(f"Kubernetes gave no answer within {self._timeout:g} s") from None
        except (httpx2.HTTPError, ConfigError, OSError, ValueError) as error:
            if (
                isinstance(error, httpx2.HTTPStatusError)
                and error.response.status_code == HTTPStatus.UNAUTHORIZED
            ):
                self._expires = -math.inf
            declined = isinstance(error, httpx2.HTTPStatusError) and error.response.is_client_error
            raise (Declined if declined else Unreachable)(f"Kubernetes: {error}"[:500]) from None

    def _connect(self) -> tuple[Client, float]:
        """Returns a client, and the time at which its credential expires."""
        config = kubeconfig.read(self._settings)
        with kubeconfig.usable(self._settings):
            config, expires = kubeconfig.logged_in(config, self._timeout)
            timeout = httpx2.Timeout(self._timeout)
            return Client(config, timeout=timeout, field_manager=MANAGER, trust_env=False), expires


def timestamp(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"
