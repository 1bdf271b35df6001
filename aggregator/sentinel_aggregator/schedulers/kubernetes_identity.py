"""Asks Kubernetes which node a pod's token is from, and reads and fills the aggregator's own objects."""

import base64
from http import HTTPStatus

from lightkube import ApiError
from lightkube.models.authentication_v1 import TokenReviewSpec
from lightkube.resources.authentication_v1 import TokenReview
from lightkube.resources.core_v1 import ConfigMap, Pod, Secret, Service
from lightkube.types import PatchType

from sentinel_aggregator.config.clusters import Cluster, Kubernetes
from sentinel_aggregator.config.settings import InCluster, SharedService
from sentinel_aggregator.schedulers.kubernetes_api import KubernetesApi
from sentinel_aggregator.schedulers.names import SchedulerNames
from sentinel_shared.errors import Refusal

_CLAIM = "authentication.kubernetes.io/"
_PUBLIC_KEY = "server.pub"
_TIMEOUT = 5.0


class TokenReviewer(KubernetesApi):
    def confirm(self, token: str, node: str) -> str:
        """Returns the pod's name. Refuses a token unless it is from an agent's pod on that node."""
        audience, (namespace, _, account) = self._settings.audience, str(self._settings.agents).partition("/")
        with self._api() as api:
            review = api.create(TokenReview(spec=TokenReviewSpec(token=token, audiences=[audience])))
        status = review.to_dict().get("status", {})
        # An authenticator that knows nothing of audiences accepts a token without naming ours.
        if not status.get("authenticated") or audience not in status.get("audiences", ()):
            raise Refusal(
                f"Kubernetes does not accept the token for the audience {audience}; "
                "it has another audience, has expired, or its pod is gone"
            )
        user = status["user"]
        if user["username"] != f"system:serviceaccount:{namespace}:{account}":
            raise Refusal(f"the token is that of {user['username']}, and not of the account in `agents`")
        pod, uid, host = (
            user.get("extra", {}).get(_CLAIM + name, [""])[0] for name in ("pod-name", "pod-uid", "node-name")
        )
        # Before Kubernetes 1.30, a token names only its pod.
        host = pod and (host or self._host_of(namespace, pod, uid))
        if not host:
            raise Refusal("the token names no pod on a node; use a projected service account token")
        if host != self._names.theirs(node):
            raise Refusal(f"the token is from the node {host}, so it cannot enrol {node}")
        return f"{namespace}/{pod}"

    def _host_of(self, namespace: str, name: str, uid: str) -> str:
        with self._api() as api:
            pod = api.get(Pod, name, namespace=namespace).to_dict()
        return str(pod["spec"].get("nodeName", "")) if pod["metadata"]["uid"] == uid else ""


class OwnObjects(KubernetesApi):
    """The objects must exist, because the right to create one cannot be limited to a name."""

    def __init__(self, settings: InCluster) -> None:
        super().__init__(Kubernetes(settings.kubeconfig), SchedulerNames(Cluster()), _TIMEOUT)
        self._own = settings

    def secrets(self) -> tuple[dict[str, bytes], str]:
        """Returns the Secret's entries, and its version."""
        with self._api() as api:
            found = api.get(Secret, self._own.secret, namespace=self._own.namespace).to_dict()
        entries = {name: base64.b64decode(value).strip() for name, value in found.get("data", {}).items()}
        return entries, found["metadata"]["resourceVersion"]

    def put_secrets(self, entries: dict[str, bytes], version: str) -> bool:
        """Returns False if someone else has changed the Secret since that version."""
        data = {name: base64.b64encode(value).decode() for name, value in entries.items()}
        change, own = {"metadata": {"resourceVersion": version}, "data": data}, self._own
        with self._api() as api:
            try:
                api.patch(Secret, own.secret, change, namespace=own.namespace, patch_type=PatchType.MERGE)
            except ApiError as error:
                if error.status.code == HTTPStatus.CONFLICT:
                    return False
                raise
        return True

    def public_key(self) -> str | None:
        with self._api() as api:
            found = api.get(ConfigMap, self._own.config_map, namespace=self._own.namespace)
        return (found.data or {}).get(_PUBLIC_KEY)

    def publish(self, key: str) -> None:
        change, own = {"data": {_PUBLIC_KEY: key}}, self._own
        with self._api() as api:
            api.patch(ConfigMap, own.config_map, change, namespace=own.namespace, patch_type=PatchType.MERGE)

    def take_calls(self, service: SharedService) -> None:
        """Points the Service at this pod. A standby is ready too, or no rollout would ever finish."""
        name, namespace, change = service.name, self._own.namespace, {"spec": {"selector": service.selector}}
        with self._api() as api:
            found = api.get(Service, name, namespace=namespace).to_dict()
            if found["spec"].get("selector") != service.selector:
                api.patch(Service, name, change, namespace=namespace, patch_type=PatchType.MERGE)
