"""One cluster, from `helm install` to a standby pair. Starting it is costly, so the steps share it."""

import base64
import json
import re
import shutil
import ssl
import tempfile
import time
from pathlib import Path

import httpx
import pytest

from kubernetes.cluster import Cluster
from kubernetes.node import CONTROL, ROOT
from kubernetes.release import AGENT_IMAGE, NAME, Release
from sentinel_shared.api import PREFIX
from sentinel_simulator.standin.gpus import slot
from sentinel_simulator.standin.postgres import PostgresServer
from support.tool_outputs import nccl

pytestmark = pytest.mark.kubernetes

FIRST, SECOND = "gpu-a01", "gpu-a02"
HEALTHY = {FIRST: "healthy", SECOND: "healthy"}
PYTHON = "/usr/lib/sentinel-agent/bin/python3"


def prepare(release):
    cluster = release.cluster
    for package in ("agent", "aggregator"):
        cluster.push(f"{NAME}-{package}")
    cluster.add_node("system")
    for name in (FIRST, SECOND):
        cluster.add_node(name).add_gpus()
    release.until(
        lambda: cluster.kubectl(f"label node {FIRST} {SECOND} nvidia.com/gpu.present=true --overwrite")
    )
    cluster.kubectl(f"taint node {SECOND} site/reserved=yes:NoExecute")
    cluster.kubectl(f"cordon {SECOND}")
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["system"]}]}
    volume = {
        "capacity": {"storage": "20Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": "/var/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
    }
    cluster.apply(
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "data"}, "spec": volume}
    )


def install(release):
    """With only the images' address. The driver comes after the agents."""
    release.helm("install", "--create-namespace", "--wait", "--timeout=10m")
    release.until(lambda: release.states().keys() == HEALTHY.keys())
    for name in HEALTHY:
        release.cluster.nodes[name].install_driver()
    release.until(lambda: release.states() == HEALTHY)
    assert [one["gpus"] for one in release.sentinel("nodes")["items"]] == [8, 8]
    node = release.cluster.nodes[FIRST]
    assert (node.root / "var/lib/sentinel-agent/node.key").stat().st_uid == ROOT + 64430
    assert "CapPrm:\t0000000000000000" in node.run("cat /proc/$(pgrep -o -f 'sentinel-agent run')/status")
    release.kubectl(f"uncordon {SECOND}")


def log_in(release):
    token = base64.b64decode(release.get(f"secret {NAME}-keys")["data"]["operator-token"]).decode()
    config, daemons = f"--kubeconfig={release.cluster.folder}/kubeconfig", release.cluster.daemons
    cache = f"--cache-dir={release.cluster.folder}/.kube/cache"
    daemons.start("forward", "kubectl", config, cache, "-n", NAME, "port-forward", f"service/{NAME}", 7431)
    release.until(lambda: "Forwarding" in (release.cluster.folder / "forward.log").read_text())
    with httpx.Client(base_url="http://127.0.0.1:7431", trust_env=False, timeout=60) as http:
        assert http.get(f"{PREFIX}/nodes").status_code == 401
        assert FIRST in http.get("/nodes", headers={"authorization": f"Bearer {token}"}).text
    daemons.stop("forward")


def upgrade_the_driver(release):
    node = release.cluster.nodes[FIRST]
    release.until(node.remove_driver, 60)
    node.install_driver()
    release.until(lambda: node.run("grep -l libnvidia-ml /proc/[0-9]*/maps 2>/dev/null || true"))
    release.until(lambda: release.states() == HEALTHY)
    assert release.sentinel("incidents")["items"] == []


def observe_a_fault(release):
    labels = {"app": "training"}
    container = {"name": "a", "image": AGENT_IMAGE, "command": [PYTHON, "-c", "import time; time.sleep(1e6)"]}
    pod = {"nodeSelector": {"kubernetes.io/hostname": FIRST}, "terminationGracePeriodSeconds": 1}
    template = {"metadata": {"labels": labels}, "spec": pod | {"containers": [container]}}
    about, selector = {"metadata": {"name": "training"}}, {"selector": {"matchLabels": labels}}
    release.cluster.apply(
        {"apiVersion": "apps/v1", "kind": "Deployment", **about, "spec": selector | {"template": template}},
        {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            **about,
            "spec": selector | {"minAvailable": 1},
        },
    )
    release.cluster.kubectl("rollout status deployment/training --timeout=5m")
    release.cluster.nodes[FIRST].printk(f"NVRM: Xid (PCI:{slot(2)}): 79, GPU has fallen off the bus.")
    release.until(lambda: release.conditions(FIRST).get("NodeSentinelFault") == "True")
    release.until(lambda: "Xid 79" in release.kubectl(f"describe node {FIRST}").partition("Events:")[2])
    assert not release.cordoned(FIRST) and release.conditions(SECOND)["NodeSentinelFault"] == "False"


def upgrade_to_automatic(release):
    before, agents = release.kept(), {one["metadata"]["uid"] for one in release.pods("agent")}
    check = {"command": ["/usr/bin/sentinel-pod", "host", "test", "-e", "/etc/kubelet.json"]}
    release.upgrade(
        cluster={"mode": "automatic", "limits": {"out": {"percent": 100}, "out_in_rack": {"percent": 100}}},
        agent={"settings": {"poll": "3s", "heartbeat": "5s"}, "maxUnavailable": "100%"},
        probe={"enabled": True, "settings": {"checks": {"name": check}}},
        rules={"policy.yaml": {"grace_after_boot": "0s"}},
        specs=[{"name": "h100", "gpus": 8}],
    )
    assert not agents & {one["metadata"]["uid"] for one in release.pods("agent")}
    assert release.until(release.kept) == before
    release.until(
        lambda: (
            "'test': 'name', 'device': None, 'outcome': 'passed'" in str(release.sentinel(f"node {SECOND}"))
        )
    )


def drain_within_the_budget(release):
    def training():
        return release.cluster.kubectl(
            "get pods -l app=training --field-selector=status.phase=Running -o name"
        )

    release.until(lambda: release.cordoned(FIRST))
    pod = training()
    refused = 'subresource="eviction"'
    release.until(
        lambda: any(
            refused in line and 'code="429"' in line
            for line in release.kubectl("get --raw /metrics").splitlines()
        )
    )
    assert pod and training() == pod and release.cluster.nodes[FIRST].up
    release.cluster.kubectl("patch pdb training --type=merge -p", '{"spec": {"minAvailable": 0}}')
    release.until(lambda: not training())


def reboot_once_and_return(release):
    node = release.cluster.nodes[FIRST]
    release.until(lambda: not node.up)
    node.boot()
    node.install_driver()
    release.until(lambda: not release.cordoned(FIRST), 600)
    release.cluster.kubectl("rollout status deployment/training --timeout=5m")
    release.until(lambda: release.conditions(FIRST)["NodeSentinelFault"] == "False")
    assert node.up and (node.root / "var/log/reboots").read_text() == "asked\n"


def reset_a_gpu(release):
    node = release.cluster.nodes[SECOND]
    node.printk(f"NVRM: Xid (PCI:{slot(1)}): 95, Uncontained: FBHUB. RST: Yes, D-RST: No")
    release.until(lambda: release.cordoned(SECOND))
    release.until(lambda: not release.cordoned(SECOND), 600)
    assert f"--gpu-reset -i {slot(1)}.0" in (node.root / "var/log/nvidia-smi").read_text()


def run_a_test(release):
    """The agent's image has no PyTorch, so the suite is a command of the site's, which finds wrong sums."""
    release.cluster.nodes[SECOND].put("var/nccl.log", nccl(wrong=3, hosts=(SECOND, SECOND)))
    suites = """
        [tests.ours]
        runs = "command"
        arguments = ["/usr/bin/sentinel-pod", "host", "cat", "/var/nccl.log"]
        parser = "nccl-tests"
        parts = ["nvlink"]
        [suites.ours]
        limit = "2m"
        tests = {ours = "30s"}
    """
    release.upgrade(
        cluster=release.values["cluster"] | {"tests": {"suites": "suites.toml", "returns": False}},
        tests={"enabled": True, "image": AGENT_IMAGE, "settings": {"suites": "suites.toml"}},
        files={"suites.toml": suites},
    )
    line = f"-n {NAME} exec service/{NAME} -- sentinel test {SECOND} --suite ours"
    done = release.cluster.attempt("kubectl", *line.split())
    assert re.search(rf"{SECOND} +failed", done.stdout), done.stdout + done.stderr


def render_and_apply(release):
    """As Argo CD does."""
    before = release.until(release.kept)
    release.cluster.kubectl("apply -f -", given=release.helm("template"))
    assert release.until(release.kept) == before


def uninstall_and_install(release):
    before = release.until(release.kept)
    _uninstall(release)
    release.upgrade()
    assert release.until(release.kept) == before


def restore_to_a_pair(release):
    before, folder, host = release.until(release.kept), release.cluster.folder, f"{NAME}.{NAME}.svc"
    export = release.kubectl(f"exec service/{NAME} -- sentinel-aggregator export") + "\n"
    _uninstall(release)
    release.kubectl(f"delete secret/{NAME}-keys pvc/{NAME}")
    release.cluster.run(
        *("openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", f"/CN={host}"),
        *("-addext", f"subjectAltName=DNS:{host}", "-keyout", folder / "web.key", "-out", folder / "web.crt"),
    )
    release.kubectl(f"create secret tls web --cert={folder}/web.crt --key={folder}/web.key")
    with PostgresServer() as server:
        aggregator = {
            "standby": True,
            "settings": {"postgres": {"url": _open_to_pods(server), "lease": "20s"}},
            "env": [{"name": "SSL_CERT_FILE", "value": "/tls/tls.crt"}],
        }
        release.upgrade(aggregator=aggregator | {"maintenance": True}, web={"tlsSecret": "web"})
        release.kubectl(f"patch secret {NAME}-keys -p", json.dumps({"data": before["secrets"]}))
        importing = f"exec -i deployment/{NAME}-aggregator -- sentinel-aggregator import /dev/stdin"
        release.kubectl(importing, given=export)
        release.upgrade(aggregator=aggregator)
        assert release.until(release.kept) == before
        _take_over(release, before)
        release.upgrade(aggregator=aggregator | {"standby": False})
        assert release.until(release.kept) == before


def _uninstall(release):
    release.cluster.run("helm", "uninstall", NAME, "-n", NAME)
    release.until(lambda: not release.pods("agent") and not release.pods("aggregator"))


def _open_to_pods(server):
    url = server.database().replace("127.0.0.1", CONTROL)
    server.crash()
    (server._folder / "data/pg_hba.conf").write_text("host all all all trust\n")
    server.run("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", f"-p {server.port} -h '*' -k ''")
    return f"{url}?sslmode=disable"


def _take_over(release, before):
    def active():
        return release.get(f"service {NAME}")["spec"]["selector"]["node-sentinel/member"]

    first = active()
    # A deleted pod's replacement may take the lease before the standby next looks.
    release.kubectl(f"scale deployment/{NAME}-{first} --replicas=0")
    release.until(lambda: active() != first)
    release.kubectl(f"scale deployment/{NAME}-{first} --replicas=1")
    since = time.time()
    release.until(
        lambda: [(one["heard"] or 0) > since for one in release.sentinel("nodes")["items"]] == [True, True]
    )
    assert release.until(release.kept) == before
    # As Prometheus does: by the pod's address, with the viewer's token.
    (pod,) = release.get(f"pods -l node-sentinel/member={active()}")["items"]
    answer = httpx.Client(
        verify=ssl.create_default_context(cafile=release.cluster.folder / "web.crt"), trust_env=False
    ).get(
        f"https://{pod['status']['podIP']}:7431/metrics",
        headers={"authorization": f"Bearer {base64.b64decode(before['secrets']['viewer-token']).decode()}"},
        extensions={"sni_hostname": f"{NAME}.{NAME}.svc"},
    )
    assert "sentinel_nodes{" in answer.text


STEPS = (
    *(
        prepare,
        install,
        log_in,
        upgrade_the_driver,
        observe_a_fault,
        upgrade_to_automatic,
        drain_within_the_budget,
    ),
    *(
        reboot_once_and_return,
        reset_a_gpu,
        run_a_test,
        render_and_apply,
        uninstall_and_install,
        restore_to_a_pair,
    ),
)


def test_the_chart_on_a_cluster():
    # Not pytest's folder, which only its owner may enter.
    folder = Path(tempfile.mkdtemp(prefix="sentinel-cluster-"))
    folder.chmod(0o711)
    cluster = Cluster(folder)
    try:
        cluster.start()
        release = Release(cluster)
        for step in STEPS:
            began = time.monotonic()
            step(release)
            print(f"{step.__name__:25} {time.monotonic() - began:4.0f} s", flush=True)
    except BaseException:
        print(f"The logs are in {folder}, and under var/log of each node there.")
        raise
    finally:
        cluster.stop()
    shutil.rmtree(folder)
