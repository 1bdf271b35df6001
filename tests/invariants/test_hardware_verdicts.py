"""Hardware is condemned only for a hardware fault."""

import pytest

from sentinel_shared.vocabulary import Action
from sentinel_simulator.world.faults import Cure
from support.automated import HOUR


@pytest.mark.parametrize(
    ("persistence_mode", "action"), [(True, Action.OPEN_RMA), (False, Action.RUN_DIAGNOSTICS)]
)
def test_diagnostics_open_an_rma_only_when_they_could_test_the_gpu(fleet, persistence_mode, action):
    fleet.fail(then=30)
    fleet.machine.persistence_mode = persistence_mode
    hidden_by = Cure.REPAIR if persistence_mode else Cure.REBOOT
    one = fleet.fail(then=5 * HOUR, hidden_by=hidden_by)
    assert (one.action, one.needs_person, fleet.machine.in_service) == (action, True, False)
