"""Paging in the real process, its settings, and /metrics."""

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from sentinel_aggregator.app import settings
from sentinel_aggregator.paging import service
from sentinel_aggregator.web import metrics
from sentinel_shared.errors import Refusal
from sentinel_simulator.standin.processes import Aggregator
from support.receivers import Receiver
from support.reporting import JOBS_OWN, OFF_BUS, UNKNOWN, Centre, eventually, rules, send_live, windows

SECRET = "a secret of enough length"
HOOK = '[paging.webhooks.chat]\nurl = "http://127.0.0.1:1"\n'
NODE = "sentinel_node_unhealthy_since_seconds"
MANAGER = '[paging.alertmanagers.main]\nurl = "http://127.0.0.1:1"\n'


def samples(families):
    return {
        (one.name, *sorted(one.labels.values())): one.value for family in families for one in family.samples
    }


@pytest.mark.system
def test_a_hung_alertmanager_holds_up_no_webhook_and_a_kill_loses_no_notice(tmp_path):
    (tmp_path / "secret").write_text(SECRET)
    with Receiver() as hook, Receiver() as manager:
        manager.answer = manager.hang
        text = f"""[paging]
            hold = "0s"
            alertmanagers.main = {{url = "{manager.url}", timeout = "10m"}}
            webhooks.chat = {{url = "{hook.url}/private-path", secret_file = "secret"}}"""
        with Aggregator(tmp_path, text) as aggregator:
            eventually(lambda: manager.posts)
            send_live(aggregator, "gpu-01", OFF_BUS)
            assert eventually(lambda: hook.taken)[0].json["data"]["link"] == f"{aggregator.url}/incidents/1"

            hook.status = 503
            aggregator.post("/incidents/1/acknowledge")
            (part,) = eventually(
                lambda: [one for one in aggregator.get("/fleet")["parts"] if "503" in one.get("detail", "")]
            )
            assert (part["name"], part["state"]) == ("paging chat", "degraded")
            scraped = samples(text_string_to_metric_families(aggregator.http.get("/metrics").text))
            assert scraped["sentinel_part_healthy", "paging chat"] == 0
            assert scraped["sentinel_paging_backlog", "chat"] == 1
            told = aggregator.log.read_text() + part["detail"]
            assert "private-path" not in told and SECRET not in told

            aggregator.stop(kill=True)
            refused, hook.status = hook.posts[-1], 200
            aggregator.start()
            eventually(lambda: len(hook.taken) == 2)
            assert hook.taken[1].body == refused.body and refused.json["type"] == "alert.ended"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('[paging]\nhold_for = "1s"', "unknown field `hold_for`"),
        ('[paging.classes]\noverheat = "page"', "no class `overheat`.*overheating"),
        ('[paging.actions]\nREBOOT = "page"', "REBOOT"),
        (HOOK + "[paging.webhooks.second]", "paging.webhooks.second: lacks the .*`url`"),
        ('[paging.slack.team]\ntoken_file = "short"', "paging.slack.team: lacks the .*`channel`"),
        ('[paging.slack.team]\ntoken_file = "short"\nchannel = "#gpu"', "starts with xoxb-"),
        ('[paging.pagerduty.gpu]\nkey_file = "short"', "32-character Integration Key"),
        ('[paging.pagerduty.gpu]\nkey_file = "short"\nurl = "http://pager.invalid"', "unencrypted"),
        (HOOK + 'secret_file = "short"', "at least 16 bytes"),
        (MANAGER + 'authorization_file = "two-lines"', "one line"),
        (MANAGER + 'labels = {severity = "x"}', "its own label `severity`"),
        (MANAGER + 'labels = {"a-b" = "x"}', "labels"),
        (MANAGER + 'repost = "1h"', "from 1s to 10m"),
        (MANAGER.replace("//", "//user:pass@"), "no password"),
        (MANAGER.replace(":1", ":99999"), "[Pp]ort"),
        (MANAGER + HOOK.replace("chat", "main") + 'secret_file = "short"', "names both"),
    ],
)
def test_bad_settings_are_refused_by_name(tmp_path, text, error):
    for name, content in {"short": "abc", "two-lines": "Bearer a\nb", "a.toml": text}.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(Refusal, match=error):
        service.check(settings.load(tmp_path / "a.toml").paging, rules())


@pytest.mark.parametrize(
    "name",
    [
        *("diagnostics_failed", "test_fails_widely", "slow_in_test", "test_awaits_approval"),
        *("spec_fails_widely", "drained_by_person", "reported_by_person", "node_silent"),
    ],
)
def test_a_class_that_no_rule_file_has_can_be_given_a_severity(tmp_path, name):
    (tmp_path / "a.toml").write_text(f'[paging.classes]\n{name} = "page"')
    paging = settings.load(tmp_path / "a.toml").paging
    service.check(paging, rules())
    assert paging.classes == {name: "page"}


def scrape(centre):
    return samples(metrics.FleetCollector(centre.core, settings.settings_type()(), centre.now).collect())


def test_metrics_count_the_fleet_in_series_that_only_an_unhealthy_node_adds_to():
    centre = Centre()
    centre.beat("gpu-00")
    centre.fault("gpu-00", JOBS_OWN)
    before = scrape(centre)
    for node in range(1, 10):
        centre.beat(f"gpu-{node:02}", rack=f"r{node}")
    centre.fault("gpu-01", OFF_BUS)
    centre.wait(30)
    after = scrape(centre)
    (failed,) = after.keys() - before.keys()
    assert set(failed) == {NODE, "live", "east", "gpu-01", "failed", "fault", "gpu_off_bus", "gpus"}
    assert after[failed] == centre.now - 30 and before.keys() < after.keys()
    assert after["sentinel_class_incidents", "east", "gpu_off_bus", "live"] == 1
    assert after["sentinel_faulty_nodes", "east", "gpus", "live"] == 1
    assert after["sentinel_gpus_out", "east", "fault", "live"] == 2
    assert after["sentinel_nodes", "east", "healthy", "live"] == 9
    assert after["sentinel_gpus", "east", "failed", "live"] == 2
    assert after["sentinel_incidents", "east", "info", "live", "open"] == 1
    assert after["sentinel_alerts", "east", "live", "page"] == 1


def test_only_the_worst_nodes_and_a_few_unknown_classes_get_series(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_NODES", 2)
    monkeypatch.setattr(metrics, "MAX_OTHER_CLASSES", 1)
    centre = Centre()
    for node, line in enumerate((UNKNOWN, UNKNOWN, UNKNOWN, OFF_BUS)):
        centre.beat(f"gpu-{node}", cluster=f"c{node}")
        (window,) = windows(f"gpu-{node}", [line], centre.now)
        finding = replace(window.finding, failure_class=f"site_{node}")
        centre.report([replace(window, finding=finding)], f"c{node}")
    scraped = scrape(centre)
    assert {label for key in scraped if key[0] == NODE for label in key if "gpu-" in label} == {
        "gpu-0",
        "gpu-3",
    }
    assert scraped["sentinel_nodes_unlisted",] == 2
    assert {label for key in scraped for label in key if label.startswith("site_")} == {"site_0"}
    assert scraped["sentinel_class_incidents", "(other)", "c3", "live"] == 1


def test_clusters_beyond_the_limit_are_added_up():
    centre = Centre()
    for number in range(metrics.MAX_CLUSTERS + 5):
        centre.beat(f"gpu-{number}", cluster=f"c{number:02}")
    assert scrape(centre)["sentinel_nodes", "(other)", "healthy", "live"] == 5
