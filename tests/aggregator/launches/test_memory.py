"""Only a complete, exact match is a measurement."""

import pytest

from sentinel_aggregator.launches.memory import look_up
from sentinel_shared.launch import wording
from sentinel_shared.launch.memory import PARTS, Figures, Measurement, Prediction, Profile, Spread
from support.launching import NEW, attempt

WHOLE = {part: f"a {part}" for part in PARTS}


def boot(desk, weights=15.0, *attempts, **changes):
    execution = {part: value for part, value in (WHOLE | changes).items() if value}
    profiles = (
        Profile("another", Figures(weights + 1)),
        Profile(execution.pop("rank", None), Figures(weights, kv_cache=50)),
    )
    return desk.launch(*attempts, execution=execution, profiles=profiles)


def test_the_newest_exact_match_is_the_measurement_of_its_own_rank(desk):
    boots = [boot(desk, 14), boot(desk, 15), boot(desk, 16, driver="newer"), boot(desk, 17, attempt(NEW))]
    assert look_up(WHOLE, boots) == Measurement(2, Profile("a rank", Figures(15, kv_cache=50)))


def test_any_part_that_differs_or_is_unknown_on_either_side_leaves_no_measurement(desk):
    whole = boot(desk)
    for part in PARTS:
        lacking, without = (
            boot(desk, **{part: ""}),
            {name: value for name, value in WHOLE.items() if name != part},
        )
        for wanted, seen in (
            (WHOLE | {part: "other"}, whole),
            (without, whole),
            (WHOLE, lacking),
            (without, lacking),
        ):
            found = look_up(wanted, [seen])
            assert found is None or (isinstance(found, Prediction) and part in found.differ + found.unknown)


def test_a_prediction_has_its_spread_and_sources_and_is_never_called_measured(desk):
    boots = [boot(desk, weights, driver="older") for weights in (14, 15, 19)] + [
        boot(desk, 99, driver="x", torch="y")
    ]
    found = look_up(WHOLE, boots)
    assert (found.figures["weights"], found.boots, found.differ) == (
        Spread(15, 14, 19, 3),
        [3, 2, 1],
        ["driver"],
    )
    text = " ".join(" ".join(wording.memory(found)).split())
    assert "weights 15.00 (14.00 to 19.00 in 3)" in text and "measur" not in text.lower()


@pytest.mark.parametrize(
    ("part", "left"), [("layout", None), ("quantization", None), ("gpu_memory", ["weights"])]
)
def test_figures_that_do_not_carry_over_are_not_predicted(desk, part, left):
    found = look_up(WHOLE, [boot(desk, **{part: "other"})])
    assert (found and list(found.figures)) == left
