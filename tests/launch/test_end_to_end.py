"""Real launches, agents and an aggregator. Only vLLM, its GPU and the model's endpoint are stand-ins."""

import json
from contextlib import ExitStack

import pytest

from sentinel_agent.commands.cli import main as agent
from sentinel_client.cli import main as client
from sentinel_shared.launch.records import LaunchEnding
from sentinel_simulator.standin.host import Host, eventually
from sentinel_simulator.standin.processes import Aggregator
from support.receivers import Receiver, completion

HYPOTHESIS = {
    "cause": "The fused kernel cannot be captured, and eager mode captures nothing.",
    "evidence": ["E1", "E3"],
    "option": "--enforce-eager",
    "value": "",
    "confidence": 0.8,
}


class Fleet:
    def __init__(self, folder, running, capsys, size, settings=""):
        self.centre, self._capsys = running.enter_context(Aggregator(folder / "centre", settings)), capsys
        token = self.centre.admin("tokens", "create")["token"]
        (folder / "libnvidia-ml.so.1").touch()
        self.hosts = [
            running.enter_context(Host(folder / name, folder, journal=False, node=name, poll="0.5s"))
            for name in (f"gpu-{number}" for number in range(size))
        ]
        for host in self.hosts:
            assert agent(["enroll", token, "--config", str(host.config)]) == 0
            host.start(wait=False)
        for host in self.hosts:
            host.until(lambda status: status.uplink.connected)

    def says(self, *words):
        self._capsys.readouterr()
        assert client([*map(str, words), "--url", self.centre.url]) == 0
        return " ".join(self._capsys.readouterr().out.split())


@pytest.mark.system
def test_a_new_failure_gets_a_fix_that_becomes_a_rule_and_a_later_launch_avoids_it(tmp_path, machine, capsys):
    serve = "--", "vllm", "serve", machine.model("rotary")
    with ExitStack() as running:
        model = running.enter_context(Receiver(lambda _: completion(HYPOTHESIS)))
        settings = f'model = {{url = "{model.url}", name = "small"}}\nknowledge = {{rule_successes = 3, rules_every = "1s"}}'
        fleet = Fleet(tmp_path, running, capsys, 3, settings)
        first, *others = fleet.hosts

        new = machine.launch("--try-hypothesis", *serve, config=first.config)
        assert (new.returncode, new.starts) == (0, [[], ["--enforce-eager"]]), new.stderr
        assert "no rule knows" in new.said and "A hypothesis, not a finding" in new.said
        (call,) = model.posts
        assert "It is only used when graphs are." in call.json["messages"][1]["content"]

        for host in others:
            proof = machine.launch("--apply-fixes", *serve, config=host.config)
            assert (proof.returncode, proof.starts) == (0, [["--enforce-eager"]]), proof.stderr
        assert "Predicted" in proof.said and "Measured" not in proof.said

        (candidate,) = eventually(lambda: fleet.centre.get("/candidates")["items"])
        assert {one["node"] for one in candidate["proofs"]} == {"gpu-0", "gpu-1", "gpu-2"}
        assert "Fix --enforce-eager" in fleet.says("rules", "explain", candidate["id"])
        fleet.says("rules", "accept", candidate["id"])
        fleet.says("rules", "export", first.rules)

        later = machine.launch("--apply-fixes", *serve, config=first.config)
        assert [one.ending for one in later.record.attempts] == [LaunchEnding.FINISHED]
        assert "Expect" in later.said and "All fixes --enforce-eager" in later.said

        known = fleet.says("kb", "preflight", serve[-1], "--gpu-model", "H100")
        assert "--enforce-eager [model]: It held 4 of 4 times" in known and "on 3 nodes" in known
        assert "Measured GiB on dp0 pp0 tp0: weights 14.99" in fleet.says("kb", "preflight", "--like", 4)
        assert "Predicted" in fleet.says("kb", "preflight", "--like", 4, "--part", "driver=580.95.05")
        assert "3.03 requests of 131,072 tokens" in fleet.says("kb", "boot", 1)
        assert "Proposed --enforce-eager" in fleet.says("kb", "hypotheses")
        assert fleet.says("kb", "boots").count("finished") == 4
        assert not fleet.centre.get("/incidents")["items"] and len(model.posts) == 1

        # The exported rule names the failure and its fix, even with the agent down.
        first.stop()
        alone = machine.launch(*serve, config=first.config)
        assert alone.returncode == 1 and f"[rule {candidate['id']}]" in alone.said
        assert "Fix --enforce-eager cured this" in alone.said


@pytest.mark.system
def test_a_record_outlasts_a_dead_aggregator_and_a_killed_agent_and_fixes_are_chained(
    tmp_path, machine, capsys
):
    serve = "--", "vllm", "serve", machine.model("rotary", "cache")
    with ExitStack() as running:
        fleet = Fleet(tmp_path, running, capsys, 1)
        (host,) = fleet.hosts
        fleet.centre.stop(kill=True)
        for flags in ([], ["--enforce-eager"], ["--enforce-eager", "--max-model-len=50512"]):
            done = machine.launch(*serve, *flags, config=host.config)
            assert "Launching without the knowledge base" in done.said and "The agent keeps" in done.said
        host.stop(kill=True)
        fleet.centre.start()
        host.start()
        eventually(lambda: fleet.centre.get("/boots")["total"] == 3)
        both = machine.launch("--apply-fixes", *serve, config=host.config)
        assert (both.returncode, both.starts) == (0, [["--enforce-eager", "--max-model-len=50512"]]), (
            both.stderr
        )

        asked = machine.launch("--apply-fixes", *serve, "--max-model-len=65536", config=host.config)
        assert (asked.returncode, asked.starts[-1]) == (1, ["--max-model-len=65536", "--enforce-eager"])
        assert "you asked for --max-model-len=65536" in asked.said

        dry = machine.launch("--dry-run", "--json", *serve, config=host.config)
        assert (json.loads(dry.stdout)["launches"], dry.starts) == (5, [])
