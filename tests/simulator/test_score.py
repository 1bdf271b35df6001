from sentinel_simulator.scoring import score
from sentinel_simulator.scoring.crews import ThresholdCrew, XidCrew
from sentinel_simulator.world import mishaps
from sentinel_simulator.world.faults import Cure, Fault, kinds
from sentinel_simulator.world.jobs import PAGE_FAULT, Jobs
from sentinel_simulator.world.machine import Layout
from sentinel_simulator.world.world import World

DAY = 86400


def test_the_same_seed_gives_the_same_run(monkeypatch):
    monkeypatch.setattr(mishaps, "EPISODES", 0.1)
    first, again, other = (score.simulate(score.SENTINEL, seed, 16, 3) for seed in (1, 1, 2))
    assert first.faults > 0
    assert first == again != other


def test_the_scorer_tells_a_catch_from_a_miss_and_from_a_wrong_drain():
    world = World(Layout(3))
    jobs = Jobs(world, 0)
    jobs.can_fail = False
    scorer = score.Scorer(world, XidCrew(world, jobs, None), world.agenda.now + 10 * DAY)
    world.agenda.run_until(world.agenda.now + 1)
    loud, quiet, healthy = world.machines
    world.plan(loud, Fault("off-bus", kinds()["off-bus"], 0, Cure.REBOOT), DAY)
    world.plan(quiet, Fault("fabric-manager", kinds()["fabric-manager"], 0, Cure.REBOOT), DAY)
    world.agenda.after(2 * DAY, world.log, healthy, PAGE_FAULT, 0, True)
    world.agenda.run_until(world.agenda.now + 10 * DAY)
    tally = scorer.close()
    assert (tally.faults, tally.caught, tally.missed, tally.drains, tally.wrong_drains) == (
        2,
        1,
        ["fabric-manager"],
        2,
        1,
    )
    # Three days unnoticed and two hours of diagnostics, and three visits of under half an hour.
    assert 8 * 74 < tally.gpu_hours < 8 * 76


def scored(crew, *faults):
    """Each fault strikes a machine of its own on the first day."""
    world = World(Layout(len(faults)))
    jobs = Jobs(world, 0)
    jobs.can_fail = False
    scorer = score.Scorer(world, crew(world, jobs, score.FATAL), world.agenda.now + DAY)
    for machine, names in zip(world.machines, faults, strict=True):
        for name, needs in names.items():
            world.plan(machine, Fault(name, kinds()[name], 0, needs), DAY / 2)
    world.agenda.run_until(world.agenda.now + DAY)
    return scorer.close()


def test_the_baseline_with_thresholds_catches_every_fault_that_moves_a_reading_and_drains_for_no_other():
    in_the_mix = {name: kind for name, kind in kinds().items() if kind.weight}
    tally = scored(ThresholdCrew, *({name: kind.hidden_by} for name, kind in in_the_mix.items()))
    assert sorted(tally.missed) == ["bad-core", "bad-mmu", "silent-corruption", "unknown-xid"]
    assert (tally.caught, tally.wrong_drains) == (tally.faults - 4, 0)


def test_returns_are_judged_by_what_the_machine_truly_has():
    class Careless(XidCrew):
        def still_failed(self, machine, did):
            return False

    tally = scored(
        Careless,
        {"off-bus": Cure.REBOOT},
        {"off-bus": Cure.REBOOT, "power-supply": Cure.REPAIR},
        {"off-bus": Cure.REBOOT, "silent-corruption": Cure.REPAIR},
        {"gsp-timeout": Cure.REPAIR},
    )
    assert (tally.returned_faulty, tally.returned_unseen, set(tally.returned_dormant)) == (
        ["power-supply"],
        ["silent-corruption"],
        {"gsp-timeout"},
    )
