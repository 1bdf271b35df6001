"""The mirror on virtual time, against a scripted Kubernetes. tests/system has it against the real one."""

import pytest
from msgspec.structs import replace

from sentinel_aggregator.config import clusters
from sentinel_aggregator.config.model import Model
from sentinel_aggregator.config.paging import Paging
from sentinel_aggregator.correlation.like_nodes import likeness
from sentinel_aggregator.mirror.mirror import Mirror
from sentinel_aggregator.operations import node_actions
from sentinel_aggregator.paging import alerts, wording
from sentinel_aggregator.queries import nodes
from sentinel_aggregator.queries.filters import Filter
from sentinel_aggregator.queries.why import why
from sentinel_aggregator.schedulers.kubernetes_nodes import KubernetesNode
from sentinel_aggregator.schedulers.scheduler import Declined, UnknownNode
from sentinel_aggregator.synthesis import context, evidence, masking
from sentinel_shared import api
from sentinel_shared.expected import Expected
from sentinel_shared.nodes import Machine
from sentinel_shared.pods import PodRun
from sentinel_shared.profiles import Profile
from sentinel_shared.vocabulary import Origin
from sentinel_simulator.bench.crowd import JOB_FAULT
from support.centre import HOUR, RULES, START, Centre

FIRST = "gpu00001"


class Site(Centre):
    def __init__(self):
        super().__init__(4)
        self.listed = {self.crowd.name(one): Machine(system=f"m{one}") for one in range(4)}
        self.pods, self.shown, self.events, self.refused = [], {}, [], set()
        self.start()

    def start(self):
        self.restart()
        self.core.now = lambda: self.now
        policy = clusters.Cluster(kubernetes=clusters.Kubernetes())
        scope = Origin.SIMULATED, self.record().cluster
        self.mirror = Mirror(self.core, scope, policy, _Api(self), "https://sentinel")
        self.pass_time(0, range(4) if self.now == START else ())

    def pass_time(self, span, beating=(1, 2, 3)):
        self.now += span
        for node in beating:
            self.beat(node, interval=30)
        self.core.tick(self.now)
        return self.mirror.round() or self.mirror.round()

    def alerts(self):
        with self.core.reading(self.now) as fleet:
            return list(alerts.due(fleet, Paging(simulated=True), self.now).values())

    def start_pods(self, owner="JobSet/train"):
        for one in range(4):
            about = f"pod:u{one}", "ml", f"train-{one}", (owner,)
            self.pods.append(PodRun(*about, "Running", self.crowd.name(one), self.now))
            self.beat(one, interval=30, jobs=(f"pod:u{one}",))
            self.pass_time(1, ())

    def record(self, name=FIRST):
        with self.core.reading(self.now) as fleet:
            return fleet.nodes[Origin.SIMULATED, name]


class _Api:
    def __init__(self, site):
        self.site = site

    def _allow(self, call):
        if call in self.site.refused:
            raise Declined(f"{call} is forbidden")

    def members(self):
        self._allow("list")
        return {name: self.member(name) for name in self.site.listed}

    def member(self, node):
        if node not in self.site.listed:
            raise UnknownNode(node)
        return KubernetesNode(node, self.site.listed[node], self.site.shown.get(node), False)

    def pods_on(self, node):
        return [pod for pod in self.site.pods if pod.node == node]

    def show(self, node, shown, was, at):
        self.site.shown[node] = shown

    def tell(self, node, uid, reason, text, warning, at):
        self._allow("events")
        self.site.events.append((node, reason))


@pytest.fixture
def site():
    return Site()


def test_a_node_that_an_autoscaler_stops_and_then_deletes_opens_no_incident(site):
    site.listed[FIRST] = replace(site.listed[FIRST], leaving=True)
    site.pass_time(30)
    site.pass_time(600)
    assert not site.record().retired
    del site.listed[FIRST]
    site.pass_time(30)
    assert site.record().retired and site.incidents("all") == [] and FIRST not in site.states()


def test_a_node_that_is_marked_and_never_deleted_is_silent_in_the_end(site):
    site.listed[FIRST] = replace(site.listed[FIRST], leaving=True)
    site.pass_time(30)
    site.pass_time(HOUR)
    assert [one.node for one in site.incidents()] == [FIRST]
    assert (site.shown[FIRST].status, site.shown[FIRST].reason) == ("Unknown", "Silent")


def test_a_list_that_is_refused_retires_nothing_and_hides_no_silence(site):
    site.refused = {"list"}
    site.now += 1
    site.start()
    site.listed.clear()
    assert site.pass_time(600) == "list is forbidden"
    assert not site.record().retired and site.states()[FIRST] == "silent"


def test_a_node_in_maintenance_or_with_a_running_agent_is_not_retired(site):
    with site.core.writing(site.now) as fleet:
        node_actions.plan_maintenance(fleet, "ann", api.Planning(FIRST, "2h", "New board"))
    site.listed.clear()
    site.pass_time(HOUR)
    assert len(site.states()) == 4


def test_a_missing_right_to_events_still_leaves_the_condition(site):
    site.refused = {"events"}
    site.fail(0)
    assert site.pass_time(1) == "events is forbidden"
    assert (site.shown[FIRST].status, site.shown[FIRST].reason) == ("True", "RebootNode")


def test_a_new_machine_is_not_held_to_the_old_one_whose_gpu_keeps_its_history(site):
    broken = site.fail(0).finding.gpu
    site.beat(0, expected=Expected({"gpus": 8}))
    site.listed[FIRST] = Machine(system="another", boot="b2")
    site.pass_time(30)
    assert (FIRST, "MachineReplaced") in site.events
    site.beat(0, gpus=site.crowd.heartbeat(1, 30).gpus[:4], expected=Expected({"gpus": 4}))
    site.start()
    assert site.record().expected.gpus == 4 and site.record().swapped is None
    assert [one.state for one in site.incidents("all")] == ["resolved"]
    with site.core.reading(site.now) as fleet:
        assert not fleet.faults[Origin.SIMULATED, FIRST]
        assert [one.uuid for one in fleet.all_faults()] == [broken.uuid]


def test_labels_give_racks_and_keep_types_apart(site):
    site.listed[FIRST] = replace(site.listed[FIRST], labels={"room": "north", "type": "p5"})
    site.pass_time(30)
    rows = {row.name: row for row in nodes.nodes(site.core, Filter(), site.now).items}
    assert rows[FIRST].labels["room"] == "north"
    one, other = (replace(site.record(name), profile=Profile("H100")) for name in (FIRST, "gpu00002"))
    assert likeness(one) != likeness(other) and "p5" in likeness(one).name


def test_a_pod_that_is_deleted_before_its_finding_arrives_is_still_named(site):
    pod = PodRun("pod:u1", "ml", "train-x", ("Job/train",), "Running", FIRST, site.now)
    site.pods = [pod]
    site.beat(0, jobs=(pod.job,))
    site.pass_time(1)
    site.pods = []
    site.now += 60
    site.send(site.crowd.window(0, "off-bus", site.now - 5, job=pod.job))
    site.pass_time(1)
    assert site.detail(1).named_jobs == ["ml/train-x of Job train"]
    assert (FIRST, "PodsAffected") in site.events

    # A later fault of the node is not the deleted pod's.
    site.now += HOUR
    site.fail(0)
    for name in ("ml/train-x", "ml/job/train", "u1"):
        [run] = why(site.core, {}, name, None, Origin.SIMULATED, site.now).runs
        assert (run.state, run.culprit, len(run.sightings)) == ("Deleted", FIRST, 1)


@pytest.mark.parametrize(("provider", "waits"), [("aws:///a/i-1", True), ("k3s://a", False), ("", False)])
def test_a_cloud_machine_that_vanishes_with_no_taint_alerts_only_if_its_node_stays(site, provider, waits):
    site.listed[FIRST] = replace(site.listed[FIRST], provider=provider)
    site.pass_time(30)
    site.pass_time(120)
    site.pass_time(120)
    assert site.states()[FIRST] == "silent" and len(site.alerts()) == (not waits)
    site.pass_time(200)
    assert len(site.alerts()) == 1
    del site.listed[FIRST]
    site.pass_time(30)
    assert site.alerts() == [] and site.record().retired


def test_a_finding_s_pod_reaches_the_alert_the_agent_the_node_and_the_model(site):
    site.start_pods()
    window = site.crowd.window(0, "off-bus", site.now, job="pod:u0")
    site.send(window)
    site.pass_time(25)
    named = "ml/train-0 of JobSet train"
    assert wording.description(site.alerts()[0]).endswith(f"Pods hit: {named}")
    assert site.record().named_jobs == [named]
    ack = site.beat(0, open_findings=(window.finding.id,))
    assert ack.instructs and [one.text for one in ack.pods[window.finding.id]] == [named]
    known = context.gather(site.core, None, 1, site.now)
    [said] = [one.text for one in evidence.facts(known, RULES.book) if named in one.text]
    mask = masking.mask_for(Model(url="https://models.example.org/v1", name="a"), [], known.users, [])
    assert "train" not in mask.hide(said) and mask.reveal(mask.hide(said)) == said


@pytest.mark.parametrize(("owner", "sizes"), [("Job/train", [3]), ("StatefulSet/train", [1, 1, 1])])
def test_the_errors_of_a_job_s_pods_are_one_incident_with_its_silent_node_as_suspect(site, owner, sizes):
    site.start_pods(owner)
    for one in (1, 2, 3):
        site.send(site.crowd.window(one, JOB_FAULT, site.now, job=f"pod:u{one}"))
    site.pass_time(1)
    site.start()
    site.send(site.crowd.window(2, JOB_FAULT, site.now, job="pod:u2"))
    site.pass_time(1)
    site.pass_time(120)
    jobs = [one for one in site.incidents() if one.kind == "job"]
    assert [one.node_count for one in jobs] == sizes
    assert {it.node for one in jobs for it in one.suspects} | {*jobs[0].unseen} == (
        {FIRST} if sizes == [3] else set()
    )
