"""Reads a kubeconfig, and runs its credential plugin by the protocol of `client.authentication.k8s.io`.

lightkube's own support for plugins lacks `v1`, client certificates and a time limit.
"""

import base64
import json
import math
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import msgspec
from lightkube.config.kubeconfig import KubeConfig, SingleConfig
from lightkube.config.models import User, UserExec
from msgspec import Struct

from sentinel_aggregator.config.clusters import Kubernetes
from sentinel_aggregator.schedulers.scheduler import Unreachable
from sentinel_shared.transport import is_cleartext

# A credential is renewed this many seconds before it expires.
_EARLY = 10


class _Status(Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Credential(Struct):
    status: _Status


@contextmanager
def usable(settings: Kubernetes) -> Iterator[None]:
    try:
        yield
    except Unreachable:
        raise
    except Exception as error:  # a bad file raises whatever its reader runs into
        # The error's text is left out, because it may quote a line that holds a token.
        where = settings.kubeconfig or "the service account"
        raise Unreachable(f"{where} is missing or not a usable kubeconfig ({type(error).__name__})") from None


def read(settings: Kubernetes) -> SingleConfig:
    """Returns the kubeconfig's current context, without running a plugin or contacting the server."""
    path = settings.kubeconfig
    with usable(settings):
        config = (KubeConfig.from_file(path) if path else KubeConfig.from_service_account()).get()
        assert config
        if is_cleartext(config.cluster.server) and not settings.allow_cleartext:
            raise Unreachable(
                f"the server in {path} is not https, so its token would cross the network unencrypted;"
                " use https, or set `allow_cleartext = true` if you trust that network"
            )
    return config


def logged_in(config: SingleConfig, timeout: float) -> tuple[SingleConfig, float]:
    """Returns the settings with the plugin's credential filled in, and the time at which to renew it."""
    if not (config.user and config.user.exec):
        return config, math.inf
    status = _run(config, config.user.exec, timeout)
    user = User(
        token=status.token,
        client_cert_data=_encoded(status.client_certificate_data),
        client_key_data=_encoded(status.client_key_data),
    )
    expires = status.expiration_timestamp
    return config._replace(user=user), expires.timestamp() - _EARLY if expires else math.inf


def _run(config: SingleConfig, plugin: UserExec, timeout: float) -> _Status:
    """No error quotes what the plugin printed, which may hold a credential."""
    cluster = {
        "server": config.cluster.server,
        "certificate-authority-data": config.cluster.certificate_auth_data,
    }
    spec = {"interactive": False, "cluster": cluster}
    request = {"apiVersion": plugin.apiVersion, "kind": "ExecCredential", "spec": spec}
    environment = os.environ | {one.name: one.value for one in plugin.env or ()}
    name = f"the kubeconfig's credential plugin {plugin.command}"
    try:
        done = subprocess.run(
            [
                config.abs_file(plugin.command) if "/" in plugin.command else plugin.command,
                *(plugin.args or ()),
            ],
            env=environment | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=timeout,
            check=True,
        )
        status = msgspec.json.decode(done.stdout, type=_Credential).status
    except subprocess.TimeoutExpired:
        raise Unreachable(f"{name} gave no answer within {timeout:g} s") from None
    except subprocess.CalledProcessError as error:
        why = f"{name} failed with status {error.returncode}; run it as the aggregator's user to see why"
        raise Unreachable(why) from None
    except OSError as error:
        raise Unreachable(f"{name} cannot be run: {error.strerror}") from None
    except msgspec.DecodeError:
        status = _Status()
    if not (status.token or (status.client_certificate_data and status.client_key_data)):
        raise Unreachable(f"{name} printed no ExecCredential with a token or a client certificate")
    return status


def _encoded(pem: str | None) -> str | None:
    return base64.b64encode(pem.encode()).decode() if pem else None
