"""The `[knowledge]` table: how much evidence is enough, and what a GPU-hour costs."""

from typing import Annotated

from msgspec import Meta, Struct

from sentinel_shared.durations import Duration, seconds

MAX_PRICE = 1e9
MAX_PROOFS = 100  # kept with a candidate, and so the most nodes that one can be asked to show


class Knowledge(Struct, frozen=True, forbid_unknown_fields=True):
    gpu_hour_price: Annotated[float, Meta(ge=0, le=MAX_PRICE)] | None = None
    currency: Annotated[str, Meta(min_length=1, max_length=8)] = "USD"
    # A fix that works three times in four fails three times running only once in 64.
    give_up_after: Annotated[int, Meta(ge=1)] = 3
    # One success may be luck. A proposal waits for a person, so it needs no more than two.
    propose_after: Annotated[int, Meta(ge=1)] = 2
    # Five successes put the low end of the interval above one half; three nodes rule out one odd machine.
    rule_successes: Annotated[int, Meta(ge=1)] = 5
    rule_nodes: Annotated[int, Meta(ge=1, le=MAX_PROOFS)] = 3
    rule_failures: Annotated[int, Meta(ge=0)] = 0
    # Anyone can report a launch, so one user's success puts a fix only into that user's own launches.
    apply_users: Annotated[int, Meta(ge=1)] = 2
    rules_every: Duration = "1m"

    def __post_init__(self) -> None:
        if seconds(self.rules_every) < 1:
            raise ValueError("`rules_every` must be at least 1s")
