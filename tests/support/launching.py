"""Launches for tests: real ones of a stand-in vLLM, and records of made-up ones."""

import json
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import msgspec

from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.config.knowledge import Knowledge
from sentinel_aggregator.config.model import Model
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.launches import launch_store
from sentinel_aggregator.launches.requests import LaunchRequests
from sentinel_aggregator.launches.unknown_failures import UnknownFailures
from sentinel_aggregator.store.database import Store
from sentinel_shared import wire
from sentinel_shared.failures import Layer
from sentinel_shared.launch.questions import Preflight, Question
from sentinel_shared.launch.records import (
    Launch,
    LaunchAttempt,
    LaunchEnding,
    LaunchFailure,
    LaunchRecord,
    LaunchRemedy,
    LaunchTarget,
)
from sentinel_shared.vocabulary import Origin, Source
from sentinel_simulator.standin.processes import command
from support.centre import START

IMAGE = "sha256:" + "ab" * 32


class Machine:
    """A folder with the stand-in installed in it, and one GPU for `nvidia-smi` to list."""

    def __init__(self, folder):
        self.folder, packages = folder, folder / "site-packages"
        shutil.copytree(Path(__file__).parents[1] / "launch" / "standin", packages)
        self.put("site-packages/vllm-0.25.1.dist-info/METADATA", "Name: vllm\nVersion: 0.25.1\n")
        self.put("site-packages/torch-2.9.1.dist-info/METADATA", "Name: torch\nVersion: 2.9.1\n")
        self.put("site-packages/torch/version.py", "cuda: Optional[str] = '12.8'\n")
        self.put("bin/vllm", f"#!{sys.executable} -S\nfrom vllm.engine import main\nmain()\n")
        self.put("bin/nvidia-smi", "#!/bin/sh\necho '0, GPU-1, NVIDIA H100, 81559 MiB, 9.0, 570.124.06'\n")
        self.config = self.put("agent.toml", f'state = "{folder}/no-agent"\n')
        self.environment = {
            "PATH": f"{folder}/bin:{os.defpath}",
            "PYTHONPATH": str(packages),
            "STARTS": str(folder / "starts"),
            "SENTINEL_IMAGE_DIGEST": IMAGE,
        }

    def put(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    def model(self, *troubles):
        config = json.dumps({"model_type": "llama", "troubles": troubles})
        return str(self.put(f"models/{'-'.join(troubles) or 'sound'}/config.json", config).parent)

    def line(self, *words, config=None):
        own = ["--agent-config", config or self.config, "--record", self.folder / "record", "--pause", "0s"]
        return [command("sentinel-launch"), *map(str, [*own, *words])]

    def launch(self, *words, config=None, **environment):
        """Its result also has the `record`, and the flags of each of the engine's `starts`."""
        starts = self.put("starts", "")
        done = subprocess.run(
            self.line(*words, config=config),
            env=self.environment | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        done.starts = [json.loads(line) for line in starts.read_text().splitlines()]
        done.record, done.said = self.record(), " ".join(done.stderr.split())
        return done

    def record(self):
        return msgspec.json.decode((self.folder / "record").read_bytes(), type=Launch)


TARGET = LaunchTarget("org/model", "a" * 40, "llama", "none", "0.25.1", "NVIDIA H100")
NEW = LaunchFailure("0123456789abcdef", "RuntimeError: the kernel refused", Layer.INIT, "0123456789abcdef")
CACHE = LaunchFailure(
    "kv_cache_too_small", "To serve", Layer.INIT, rule="kv-cache-too-small", numbers={"fits": 50512}
)
OUTAGE = LaunchFailure("hub_unavailable", "503", Layer.TRANSIENT, rule="hub-unavailable")
EAGER, SHORT = {"--enforce-eager": ""}, {"--max-model-len": "50512"}


def attempt(failure=None, applied=(), **changes):
    """`applied` holds pairs of a failure and its fix."""
    remedies = tuple(LaunchRemedy(one.name, fix, Source.GRAPH) for one, fix in applied)
    ending = LaunchEnding.FAILED if failure else LaunchEnding.SERVING
    given = {"ending": ending, "ready": not failure, "seconds": 90.0, "applied": remedies, "failure": failure}
    return LaunchAttempt(**given | changes)


class Desk:
    """The aggregator's side of launches on a core, spoken to in the wire's own messages."""

    def __init__(self, core, model=None, **settings):
        self.core, self.now, self.settings = core, 1_772_409_600.0, Knowledge(**settings)
        self.unknown_failures = UnknownFailures(core, model or Model(), lambda: self.now)
        self.requests, self._numbers = LaunchRequests(core, self.settings, self.unknown_failures), count(1)
        keys = [Key(f"key of node-{number}", f"node-{number}", "default", 0) for number in range(4)]
        enrolment.add_keys(core.store, [*keys, Key("key of twin", "twin", "default", 0, simulated=True)])

    def send(self, message, user="ada", node="node-0"):
        self.now += 1
        body = message if isinstance(message, bytes) else wire.encode(message)
        data = wire.encode(wire.LaunchRequest(user=user, body=body))
        return wire.decode_reply(self.requests.receive(f"key of {node}", data, self.now))

    def launch(self, *attempts, options=None, user="ada", node="node-0", **changes):
        given = {"id": f"{next(self._numbers):032x}", "sequence": 1, "target": TARGET} | changes
        reply = self.send(
            Launch(options=options or {}, attempts=attempts or (attempt(),), **given), user, node
        )
        assert isinstance(reply, wire.Ack) and not reply.bad, reply
        return self.boots()[0]

    def boots(self) -> list[LaunchRecord]:
        return launch_store.listed(self.core.store, self.settings, Origin.LIVE, "", 0, 1000).items

    def ask(self, message, shape, **who):
        reply = self.send(message, **who)
        assert not reply.bad, reply
        return msgspec.msgpack.decode(reply.answer, type=shape)

    def preflight(self, options=None, user="ada", target=TARGET, node="node-0", **more):
        return self.ask(Question(target, options or {}, **more), Preflight, user=user, node=node)

    def plan(self, options=None, **more):
        return [one.fix for one in self.preflight(options, **more).plan]


def with_site_rule(folder, name, action="CHECK_APPLICATION", **effects):
    """A desk whose site has one workload rule with these launch effects, and a failure that it matched."""
    rule = {
        "id": "site-rule",
        "output": {"phrases": ["the site's own error"], "launch": effects},
        "action": action,
        "drain": False,
        "blame": "application",
        "confidence": 0.9,
        "reason": "The site has seen this.",
        "source": "The site's runbook",
        "examples": [{"given": ["RuntimeError: the site's own error"]}],
    }
    (folder / "site.yaml").write_text(json.dumps({"failure_class": name, "rules": [rule]}))
    desk = Desk(Core(Store(None), FleetRules(folder), {}, START))
    return desk, LaunchFailure(name, "RuntimeError: the site's own error", Layer.LOAD, rule="site-rule")
