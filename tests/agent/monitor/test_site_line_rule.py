"""The manual's rule for a Lustre eviction, from a kernel line through the real agent to an incident."""

import signal

import pytest

from sentinel_simulator.standin.host import eventually
from sentinel_simulator.standin.processes import Aggregator
from support.logs import EVICTED, lustre_rule


def rules_state(status):
    return next(one.detail for one in status.sources if one.name == "rules")


@pytest.mark.system
def test_a_sites_rule_loaded_on_sighup_turns_a_lustre_eviction_into_an_incident(host, tmp_path):
    with Aggregator(tmp_path / "centre") as centre:
        host.run("enroll", centre.admin("tokens", "create")["token"]).check_returncode()
        host.start()
        before = rules_state(host.until())
        host.put("rules/lustre.yaml", lustre_rule())
        host.process.send_signal(signal.SIGHUP)
        host.until(lambda status: rules_state(status) != before)
        host.printk("Lustre: Mounted scratch-client", EVICTED)
        [finding] = host.until(lambda status: status.findings).findings
        assert (finding.verdict.rule, finding.device) == ("lustre-evicted", "scratch-OST0003")
        [incident] = eventually(lambda: centre.get("/incidents")["items"])
        shown = str(centre.get(f"/incidents/{incident['id']}"))
    assert "NEEDS_HUMAN_REVIEW" in str(incident)
    assert "Lustre evicted this client" in shown and EVICTED in shown and "lfs check servers" in shown
