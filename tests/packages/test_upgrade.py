"""A site that runs the debs of release 877214b upgrades by the commands in CHANGELOG.md, and loses nothing."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from packages.machine import PATIENCE, Guest, request, take_steps
from sentinel_shared import __version__
from sentinel_shared.api import PREFIX
from sentinel_simulator.standin import gpus
from support.kept import assert_kept, pick
from support.logs import xid

pytestmark = pytest.mark.guest

SOURCE = Path(__file__).parents[2]
RELEASE, OLD = "877214b", "0.1.0"
AGENT, AGGREGATOR = "sentinel-agent", "sentinel-aggregator"
ETC, VIEWER, NOTE = "/etc/node-sentinel", "/root/viewer", "The riser is ordered, café ☕"
STATE, FIXES = f"/var/lib/{AGGREGATOR}", "/kb/fixes?fingerprint=xid-119"
# The Xid that each GPU gets, in this order.
XIDS = (119, 79, 109, 54, 62, 120, 109)

# The release's manual allows `login = false` and a lookahead, and today's code refuses both.
RULE = """
rules:
  - id: our-timeouts
    signals: [xid-109]
    when: {gpu_model: "H100(?! PCIe)"}
    action: RUN_DIAGNOSTICS
    drain: true
    blame: hardware
    confidence: 0.7
    reason: On our boards a timeout has always been the GPU.
    source: Our repair records
"""
# The agent has a rule folder of its own, as on a host of its own.
FILES = {
    f"{ETC}/aggregator.toml": """
rules = "rules"
inventory = "inventory.csv"
[web]
login = false
[paging]
hold = "0s"
[paging.webhooks.chat]
url = "http://127.0.0.1:9000/gpu"
secret_file = "webhook.secret"
""",
    f"{ETC}/inventory.csv": "node,rack\ngpu-a01,r12\n",
    f"{ETC}/webhook.secret": "a throwaway, which protects nothing",
    f"{ETC}/rules/site.yaml": RULE,
    f"{ETC}/rules/fleet/incidents.yaml": "probation: 5s\njoin_within: 1s\nsilent_after: 1h\n",
    f"{ETC}/agent.toml": f'gpus = 8\nheartbeat = "10s"\nrules = "{ETC}/node-rules"\n',
    f"{ETC}/node-rules/site.yaml": RULE,
    # Emulation on a busy machine is too slow for the units' deadlines.
    "/etc/systemd/system/sentinel-.service.d/slow.conf": (
        f"[Service]\nTimeoutStartSec={PATIENCE}\nWatchdogSec={PATIENCE}\n"
    ),
    f"/etc/systemd/system/{AGENT}.service.d/gpus.conf": (
        "[Service]\nEnvironment=NVML_STAND_IN=/srv/gpus\nReadWritePaths=/srv/gpus\n"
    ),
    "/usr/local/bin/sudo": '#!/bin/sh\nexec "$@"\n',
}


@pytest.fixture
def released(tmp_path):
    """The folder with the release's debs, which its own code builds once."""
    out = SOURCE / "dist" / RELEASE
    if len(list(out.glob("*.deb"))) < 2:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=SOURCE, capture_output=True)
        if archive.returncode:
            pytest.skip(f"this clone lacks commit {RELEASE}; `git fetch --unshallow` brings it")
        subprocess.run(["tar", "-x", "--one-top-level=old"], cwd=tmp_path, input=archive.stdout, check=True)
        build = [sys.executable, "packaging/linux/build.py", "--out", out]
        subprocess.run(build, cwd=tmp_path / "old", env=os.environ | {"PYTHONPATH": "shared"}, check=True)
    return out


def test_the_changelog_upgrades_the_release(released, root, built, tmp_path):
    install_the_release(root, released, built)
    with closing(Guest(root, tmp_path)) as guest:
        site = Site()
        take_steps(
            *(guest, site.enrol, site.work, site.upgrade_the_aggregator, site.work_with_the_old_agent),
            *(site.upgrade_the_agent, site.reboot, site.import_the_export, site.go_back),
        )


def install_the_release(root, released, built):
    for deb in released.glob("*.deb"):
        root.run(f"dpkg -i {root.add(deb)}")
    for unit in (AGENT, AGGREGATOR):
        root.add(built(f"node-{unit}_*.deb"))
    root.add(Path(__file__).with_name("pager.py"))
    for name, text in FILES.items():
        path = root.folder / name[1:]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    gpus.build(root.folder / "usr/local/lib")
    gpus.Gpus(root.folder / "srv/gpus")
    root.run(f"""
        ldconfig; chown -R {AGENT} /srv/gpus; chmod +x /usr/local/bin/sudo; cp -a /usr/lib/{AGENT} /srv/python
        {AGENT} config check; {AGGREGATOR} config check
        {AGGREGATOR} tokens create >/root/join
        {AGGREGATOR} tokens create --role viewer --name wall-screen >{VIEWER}
        {AGGREGATOR} tokens create --role operator --name alice >/root/alice
    """)


class Site:
    """Each step compares the aggregator with what it said before, and with the faults that were printed."""

    def __init__(self):
        self.printed = 0

    def enrol(self, guest):
        guest.run("systemd-run /srv/python/bin/python3 /mnt/pager.py")
        wait_for_both(guest)
        guest.run(f"{AGENT} enroll --token-file /root/join")
        guest.until(f"{AGENT} check", PATIENCE)

    def work(self, guest):
        """Leaves a resolved incident with its case, an acknowledged one, an open one and an unsent fault."""
        first = self.fail_and_deliver(guest)
        as_alice(guest, f"resolve {first} --did RESET_GPU --note 'Clean after the reset'")
        wait_for(guest, f"/incidents/{first}", '"state":"resolved"')
        wait_for(guest, FIXES, "RESET_GPU")
        guest.until(f"{AGENT} check", PATIENCE)
        as_alice(guest, f"ack {self.fail_and_deliver(guest)} --note '{NOTE}'")
        self.fail_and_deliver(guest)
        as_alice(guest, "maintenance add gpu-a01 --from 2100-01-01T00:00 --for 4h --reason Recabling")
        self.before = held(guest)
        states = [one["incident"]["state"] for one in self.before["incidents"]]
        assert states == ["resolved", "acknowledged", "open"]
        assert NOTE in str(self.before["incidents"][1]["timeline"])
        guest.run(f"{AGGREGATOR} export >/root/export.jsonl")

    def upgrade_the_aggregator(self, guest):
        def mend(complaint):
            if "login = false" in complaint:
                return guest.run(f"sed -i '/^login/d' {ETC}/aggregator.toml")
            return mend_the_rule(guest, complaint)

        said = follow_the_changelog(guest, AGGREGATOR, mend, lambda: self.fail_unsent(guest))
        assert "gpu-a01" in said
        self.check(guest, OLD)

    def work_with_the_old_agent(self, guest):
        as_alice(guest, f"resolve {self.fail_and_deliver(guest)} --did RESET_GPU")
        guest.until(f"{AGENT} status --json >/run/status; ! grep 'Xid 62' /run/status", PATIENCE)
        self.check(guest, OLD)

    def upgrade_the_agent(self, guest):
        """One fault waits in the old agent's spool, and one is printed while no agent runs."""
        guest.run(f"systemctl stop {AGGREGATOR}")
        self.fail_unsent(guest)
        before = guest.json(f"{AGENT} status")["findings"]
        follow_the_changelog(guest, AGENT, lambda said: mend_the_rule(guest, said), lambda: self.fail(guest))
        guest.run(f"systemctl start {AGGREGATOR}")
        self.check(guest, __version__)
        after = {one["id"]: one for one in guest.json(f"{AGENT} status")["findings"]}
        for old in before:
            assert_kept(pick(old, "device", "first", "occurrences", "evidence"), after[old["id"]])
            assert_kept(pick(old["verdict"], "action", "drain", "rule"), after[old["id"]]["verdict"])

    def reboot(self, guest):
        """The boot ends the faults that it is a remedy for, though the old agent found them."""
        guest.reboot()
        wait_for_both(guest)
        wait_for(guest, f"/incidents/{self.before['incidents'][1]['incident']['id']}", '"remedy":"boot"')
        guest.connected()
        incidents = held(guest)["incidents"]
        still_open = [not one["findings"]["items"][0]["closing"] for one in incidents]
        assert still_open == [code in (109, 54) for code in XIDS]

    def import_the_export(self, guest):
        guest.run(f"""
            systemctl stop {AGENT} {AGGREGATOR}; mv {STATE} /root/upgraded
            install -Dm 600 /root/upgraded/server.key {STATE}/server.key
            {AGGREGATOR} import /root/export.jsonl; systemctl start {AGGREGATOR}
        """)
        self.check_what_was_stored(guest)

    def go_back(self, guest):
        guest.run(f"""
            systemctl stop {AGGREGATOR}; dpkg -i /mnt/node-{AGGREGATOR}_{OLD}-*.deb
            rm -r {STATE}; cp -r /var/backups/sentinel-{OLD} {STATE}; systemctl start {AGGREGATOR}
        """)
        self.check_what_was_stored(guest)

    def fail(self, guest):
        guest.run(f"echo '{xid(XIDS[self.printed], gpus.slot(self.printed))}' >/dev/nvidiactl")
        self.printed += 1

    def fail_unsent(self, guest):
        self.fail(guest)
        guest.until(f"{AGENT} status | grep -E '^uplink .* [1-9][0-9]* windows? waiting'")

    def fail_and_deliver(self, guest):
        self.fail(guest)
        return self.wait_for_the_page(guest)

    def wait_for_the_page(self, guest):
        """Returns the number of the last fault's incident."""
        find = f"grep -m1 {gpus.slot(self.printed - 1)} /root/notices"
        guest.until(find, PATIENCE)
        return json.loads(guest.run(find))["data"]["incident"]

    def check(self, guest, agent_version):
        """Each fault is one finding and one incident, and has paged once."""
        wait_for_both(guest)
        guest.connected()
        wait_for(guest, "/nodes/gpu-a01", f'"agent_version":"{agent_version}"')
        self.wait_for_the_page(guest)
        incidents = self.check_what_was_stored(guest)
        found = [[(one["device"], one["occurrences"]) for one in it["findings"]["items"]] for it in incidents]
        assert found == [[(gpus.slot(gpu), 1)] for gpu in range(self.printed)]
        ours = [one["incident"]["judgement"]["rule"] == "our-timeouts" for one in incidents]
        assert ours == [code == 109 for code in XIDS[: self.printed]]
        notices = map(json.loads, guest.run("cat /root/notices").splitlines())
        paged = [one["data"]["incident"] for one in notices if one["type"] != "alert.ended"]
        assert paged == [one["incident"]["id"] for one in incidents]
        assert guest.node()["row"]["labels"] == {"rack": "r12"}
        assert [guest.show(unit, "NRestarts") for unit in (AGENT, AGGREGATOR)] == ["0", "0"]

    def check_what_was_stored(self, guest):
        wait_for(guest, FIXES, "RESET_GPU")
        now = held(guest)
        assert_kept(pick(self.before, "fixes", "maintenance"), now)
        assert len(now["incidents"]) >= len(self.before["incidents"])
        for old, new in zip(self.before["incidents"], now["incidents"], strict=False):
            assert_kept(pick(old, "incident", "window", "findings"), new)
            assert_kept(old["timeline"], new["timeline"])
        return now["incidents"]


def follow_the_changelog(guest, unit, mend, while_stopped):
    """Runs the block of commands that stops this service, and returns what its last line printed."""
    blocks = re.findall(r"```sh\n(.*?)```", (SOURCE / "CHANGELOG.md").read_text("utf-8"), re.DOTALL)
    [block] = [one for one in blocks if f"systemctl stop {unit}\n" in one]
    for line in block.splitlines():
        while "config check" in line and (outcome := guest.attempt(line))[0]:
            mend(outcome[1])
        said = guest.run(f"cd /mnt; {line}")
        if "systemctl stop" in line:
            while_stopped()
    return said


def mend_the_rule(guest, complaint):
    named = re.search(rf"({ETC}/\S+/site\.yaml).*our-timeouts.*gpu_model", complaint)
    assert named, complaint
    guest.run(f"grep -F '(?!' {named[1]}; sed -i 's/(?! PCIe)/$/' {named[1]}")


def wait_for_both(guest):
    guest.until(f"systemctl is-active {AGENT} && systemctl is-active {AGGREGATOR}", PATIENCE)


def as_alice(guest, command):
    guest.run(f"SENTINEL_TOKEN=$(cat /root/alice) sentinel {command}")


def ask(guest, path):
    return guest.get(PREFIX + path, VIEWER)


def wait_for(guest, path, text):
    guest.until(f"({request(PREFIX + path, VIEWER)}) | grep -F '{text}'", PATIENCE)


def held(guest):
    numbers = sorted(one["id"] for one in ask(guest, "/incidents?state=all")["items"])
    incidents = [ask(guest, f"/incidents/{number}") for number in numbers]
    for incident in incidents:
        # The new agent revises each open finding, since it words the steps differently.
        [finding], window = incident["findings"]["items"], incident["window"]
        del finding["revision"], finding["window"], window["revision"], window["finding"]["verdict"]["steps"]
    return {
        "incidents": incidents,
        "fixes": ask(guest, FIXES),
        "maintenance": ask(guest, "/maintenance"),
    }
