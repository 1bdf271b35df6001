"""An action has the right target, and does no more harm than the fault calls for."""

from sentinel_shared.repair import Hold, Stage
from support.automated import HOUR


def test_the_breaker_holds_diagnostics(fleet):
    fleet.fail(then=30)
    assert fleet.fail(then=3).stage is Stage.REBOOT
    fleet.trip()
    assert (fleet.wait(3 * HOUR).held, fleet.done[Stage.DIAGNOSE]) == (Hold.BREAKER, 0)


def test_a_switch_is_never_the_target_of_a_reset(fleet):
    fleet.use_commands(reset_all=None)
    one = fleet.fail("switch-port", then=HOUR)
    assert (one.held, "commands.reset_all" in one.why, fleet.done[Stage.RESET]) == (Hold.NO_COMMAND, True, 0)
