"""The `[knowledge]` table: how much evidence proposals and rules need, and what a GPU-hour costs."""

from typing import Annotated

from msgspec import Meta

from sentinel_shared.documents import Strict
from sentinel_shared.durations import Duration, seconds

MAX_PRICE = 1e9
MAX_PROOFS = 100  # A candidate rule stores this many supporting cases, so `rule_nodes` cannot be higher.


class Knowledge(Strict, frozen=True):
    gpu_hour_price: Annotated[float, Meta(ge=0, le=MAX_PRICE)] | None = None
    currency: Annotated[str, Meta(min_length=1, max_length=8)] = "USD"
    # A fix that works 75% of the time fails three times in a row only once in 64.
    give_up_after: Annotated[int, Meta(ge=1)] = 3
    # One success may be luck. Two are enough, because a person still has to approve the proposal.
    propose_after: Annotated[int, Meta(ge=1)] = 2
    # Five successes put the success rate's lower bound above 50%. Three nodes rule out one odd machine.
    rule_successes: Annotated[int, Meta(ge=1)] = 5
    rule_nodes: Annotated[int, Meta(ge=1, le=MAX_PROOFS)] = 3
    rule_failures: Annotated[int, Meta(ge=0)] = 0
    # Anyone can report a launch, so a fix is applied to other users' launches only after it worked for two.
    apply_users: Annotated[int, Meta(ge=1)] = 2
    rules_every: Duration = "1m"

    def __post_init__(self) -> None:
        if seconds(self.rules_every) < 1:
            raise ValueError("`rules_every` must be at least 1s")
