from sentinel_simulator import score
from sentinel_simulator.world import mishaps
from sentinel_simulator.world.crews import XidCrew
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
    jobs.noisy = False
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
