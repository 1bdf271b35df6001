"""The report, through the command, the API and the page. Expected figures are worked out from the story."""

import csv
import html
import io
import json
import re
from contextlib import closing
from datetime import date

import pytest

from sentinel_aggregator.fleet import downtime
from sentinel_aggregator.operations import incident_actions, node_actions
from sentinel_shared import api
from sentinel_shared.report import Period
from sentinel_shared.vocabulary import Action, Origin
from support.centre import DAY, HOUR, START, Centre
from support.served import HOSTILE, Site, words

APRIL = START + 30 * DAY  # START is 2 March 2026


def until(centre, moment):
    centre.wait(moment - centre.now)


def resolve(centre, number):
    centre.change(number, incident_actions.resolve, api.Resolving(Action.REBOOT_NODE))


def drained(centre, **reasons):
    with centre.core.writing(centre.now) as fleet:
        downtime.see_drains(fleet, (Origin.SIMULATED, "default"), reasons)


def live_through_april(centre):
    """Four nodes of eight GPUs. April loses 4 + 1, 2, 10 and 24 hours of a node."""
    until(centre, APRIL - 6 * HOUR)
    centre.fail(0)
    drained(centre, gpu00001="as advised")
    until(centre, APRIL + 4 * HOUR)
    resolve(centre, 1)
    until(centre, APRIL + 5 * HOUR)
    drained(centre)
    until(centre, APRIL + 8 * HOUR + 60)
    centre.fail(0, ago=60)
    until(centre, APRIL + 10 * HOUR)
    resolve(centre, 2)
    with centre.core.writing(centre.now) as fleet:
        node_actions.plan_maintenance(fleet, "ann", api.Planning("gpu00002", "10h", "Firmware"))
    until(centre, APRIL + 20 * HOUR)
    until(centre, APRIL + 29 * DAY)
    drained(centre, gpu00003=f"={HOSTILE}")
    until(centre, APRIL + 30 * DAY + HOUR)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("report"))
    site.centre = Centre(4, site.core.store)
    live_through_april(site.centre)
    site.core = site.centre.core
    site.core.now = lambda: site.centre.now
    with closing(site.core.store), site.http, site.server:
        site.start()
        yield site


def test_the_figures_are_those_of_the_story(sentinel):
    report = json.loads(sentinel("report", "--month", "2026-04", "--json"))
    figures = {name: (one["value"], one["before"]) for name, one in report["figures"].items()}
    assert figures.pop("availability") == pytest.approx((100 - 100 * 41 / 2880, 100 - 100 * 6 / 2880))
    assert figures.pop("availability_unplanned")[0] == pytest.approx(100 - 100 * 31 / 2870)
    assert figures == {
        "gpu_hours": (23040, 23040),
        "gpu_hours_lost": (328, 48),
        "node_days": (120, 120),
        "outages": (4, 1),
        "failures": (1, 1),
        "failures_per_1000_node_days": (8.333, 8.333),
        "relapses": (1, 0),
        "jobs_hit": (1, 1),
        "repairs": (2, 0),
        "still_out": (1, 1),
        "to_detect_median": (60, 0),
        "to_detect_p90": (60, 0),
        "to_repair_median": (6 * HOUR, None),
        "to_repair_p90": (10 * HOUR, None),
        "to_return_median": (HOUR, None),
        "to_return_p90": (HOUR, None),
    }
    causes = {one["name"]: (one["gpu_hours"], one["incidents"]) for one in report["shares"]["cause"]}
    assert causes == {"drained": (200, []), "maintenance": (80, []), "fault": (48, [1, 2])}
    assert [sum(one["gpu_hours"] for one in report["shares"][by]) for by in ("node_type", "node")] == [
        328
    ] * 2
    assert [sum(one["gpu_hours_lost"].values()) for one in report["by_day"]] == [136, *[0] * 28, 192]


def test_every_link_of_the_page_leads_to_outages_that_add_up_to_its_figure(site):
    page = site.page("/report?month=2026-04")
    assert "98.58% 99.79% before" in words(page) and "these figures are final" in words(page)
    rows = re.findall(r'<tr><td><a href="(/outages[^"]+)".*?class="figure">([\d.]+)<', page, re.DOTALL)
    assert len(rows) == 8
    for address, figure in rows:
        listed = site.http.get(api.PREFIX + html.unescape(address)).json()["items"]
        assert sum(spell["gpu_hours"] for one in listed for spell in one["spells"]) == float(figure)
    assert 'href="/incidents/2"' in site.page("/outages?month=2026-04&of=relapses")


def test_the_text_and_the_csv_say_the_same(sentinel):
    text = sentinel("report", "--from", "2026-04-01", "--to", "2026-04-01")
    assert "[SIMULATED] 2026-04-01, beside 2026-03-31" in text
    assert re.search(r"GPU-hours lost +136\.0 +48\.0", text)
    rows = csv.DictReader(io.StringIO(sentinel("report", "--month", "2026-04", "-w", "gpu00001", "--csv")))
    (lost,) = (one for one in rows if (one["table"], one["figure"]) == ("fleet", "gpu_hours_lost"))
    assert (lost["value"], lost["before"], lost["incidents"]) == ("56.0", "48.0", "1 2")


def test_a_reason_stays_text(site, sentinel):
    assert "<script>alert" not in site.page("/outages") + site.page("/nodes/gpu00003") + site.page(
        "/handover"
    )
    assert "\x1b" not in sentinel("outages") and "drained by others: =" in sentinel("outages")
    (row,) = csv.DictReader(io.StringIO(sentinel("outages", "--csv")))
    assert row["reason"].startswith("'=")


def test_a_period_with_no_record_claims_nothing(site):
    report = site.get("/report", month="2025-01")
    assert {one["value"] for one in report["figures"].values()} == {None}
    assert "No node is on record for January 2025" in site.page("/report?month=2025-01")
    assert "has not ended" in site.page("/report?from=2026-04-20")


def test_on_the_first_of_a_month_the_report_says_that_it_has_barely_begun(site, sentinel):
    page = site.page("/report")
    assert "barely begun" in page and "barely begun" in sentinel("report")
    assert re.search(r'from=2026-04-01[^"]*">See April 2026', page)
    assert "barely begun" not in sentinel("report", "--from", "2026-04-01", "--to", "2026-04-01")


def test_the_csv_has_one_row_for_a_fault_whose_node_was_drained_a_moment_later(site, sentinel):
    (outage,) = site.get("/outages", month="2026-03")["items"]
    assert len(outage["spells"]) > 1
    (row,) = csv.DictReader(io.StringIO(sentinel("outages", "--month", "2026-03", "--csv")))
    assert (row["cause"], float(row["gpu_hours"])) == ("fault", 48)


def test_a_known_cause_or_class_with_no_outage_is_no_error(sentinel):
    for of in ("cause=acceptance", "class=file_server"):
        assert "Nothing matches" in sentinel("outages", "--of", of)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("report --month 2026-13", "'2026-13' is not a month"),
        ("report --from 01/04/2026", "is not a day"),
        ("report --month 2026-06", "has not begun"),
        ("report --from 2026-04-02 --to 2026-04-01", "on or after its first day"),
        ("report --from 2024-01-01", "at most 366 days"),
        ("report --month 2026-04 --from 2026-04-01", "either a month"),
        ("outages --of relapse", "`of` is one of"),
        ("outages --of cause=banana", "a cause is one of fault, repair,"),
        ("outages --of class=gpu_of_bus", "the nearest are gpu_off_bus, "),
        ("trends --of class=banana", "no rule has the failure class"),
        ("trends --of colour=red", "a count is named like"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(sentinel, arguments, said):
    assert said in sentinel(*arguments.split(), status=2)


def test_the_period_before_is_a_whole_month_or_as_many_days():
    assert Period.month_of(date(2028, 3, 9)).before == Period(date(2028, 2, 1), date(2028, 2, 29))
    assert Period(date(2027, 1, 1), date(2027, 1, 7)).before == Period(date(2026, 12, 25), date(2026, 12, 31))


def test_the_trends_and_the_handover_lead_to_all_that_they_count(site, sentinel):
    addresses = re.findall(r'href="(/trends/incidents[^"]+of=class[^"]+)"', site.page("/trends?since=90d"))
    assert "2 incidents class: gpu off bus" in words(site.page(html.unescape(addresses[0])))
    assert "And 1 earlier" in site.page("/handover?since=90d&limit=1")
    assert "1 earlier; use --limit" in sentinel("handover", "--since", "90d", "--limit", "1")


def test_a_month_that_has_ended_stays_as_it_was(site, sentinel):
    centre, asked = site.centre, ("report", "--month", "2026-04", "--label", "rack=r01", "--json")
    before = sentinel(*asked)
    assert json.loads(before)["figures"]["gpu_hours_lost"]["value"] == 328
    centre.fail(3, ago=10 * DAY)
    centre.beat(1, labels={"rack": "elsewhere"})
    with centre.core.writing(centre.now) as fleet:
        node_actions.mark_retired(fleet, "ann", api.Retiring("gpu00001"))
    centre.now += HOUR
    assert sentinel(*asked) == before
