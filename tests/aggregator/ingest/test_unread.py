"""A fault is answered ahead of the messages that came before it, and no sender can crowd out the others."""

from sentinel_aggregator.ingest.unread import MAX_BATCH, MAX_PER_SENDER, TURN, Message, Unread
from sentinel_simulator.bench.crowd import JOB_FAULT, Crowd, message

CROWD = Crowd(1)
ERROR, FAULT = (message([CROWD.window(0, kind, 0)], 0) for kind in (JOB_FAULT, "off-bus"))


def filled(*messages):
    unread = Unread()
    for sender, data in messages:
        assert unread.add(Message(b"", str(sender), data, 0))
    return unread


def test_a_fault_goes_first_behind_its_own_nodes_earlier_message():
    unread = filled(*((node, ERROR) for node in range(3 * MAX_BATCH)), (1400, FAULT))
    batches = [[(int(one.sender), one.data) for one in batch] for batch in iter(unread.next_batch, [])]
    assert batches[0][:3] == [(1400, ERROR), (1400, FAULT), (0, ERROR)]
    others = [node for batch in batches for node, _ in batch][2:]
    assert others == [node for node in range(3 * MAX_BATCH) if node != 1400] and not unread


def test_a_flood_of_faults_leaves_a_share_for_heartbeats():
    unread = filled(("beating", b"heartbeat"), *((node, FAULT) for node in range(3 * MAX_BATCH)))
    assert "beating" in {one.sender for one in unread.next_batch()}


def test_one_senders_flood_is_bounded_and_takes_turns_with_the_others():
    unread = filled(*[("rogue", ERROR)] * MAX_PER_SENDER, ("honest", ERROR))
    assert not unread.add(Message(b"", "rogue", ERROR, 0))
    assert [one.sender for one in unread.next_batch()] == ["rogue"] * TURN + ["honest"]
    assert sum(map(len, iter(unread.next_batch, []))) == MAX_PER_SENDER - TURN
