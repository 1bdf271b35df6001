"""A token goes to another host only over TLS. The credential plugin is missing, so no request is made."""

import json

import pytest

from sentinel_aggregator.config.clusters import Cluster, Kubernetes
from sentinel_aggregator.schedulers.backends import scheduler_of
from sentinel_aggregator.schedulers.scheduler import Unreachable
from sentinel_shared.documents import File


@pytest.mark.parametrize(
    ("server", "allowed", "cause"),
    [
        ("http://api.invalid", False, "is not https"),
        ("http://api.invalid", True, "cannot be run"),
        ("https://api.invalid", False, "cannot be run"),
        ("http://localhost:8001", False, "cannot be run"),
    ],
)
def test_a_server_without_tls_is_refused_before_a_credential_is_fetched(tmp_path, server, allowed, cause):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./missing"}
    config = {
        "clusters": [{"name": "ours", "cluster": {"server": server}}],
        "users": [{"name": "ours", "user": {"exec": plugin}}],
        "contexts": [{"name": "ours", "context": {"cluster": "ours", "user": "ours"}}],
        "current-context": "ours",
    }
    (tmp_path / "config").write_text(json.dumps(config))
    settings = Kubernetes(File(str(tmp_path / "config")), allow_cleartext=allowed)
    with pytest.raises(Unreachable, match=cause):
        scheduler_of(Cluster(kubernetes=settings)).out()
