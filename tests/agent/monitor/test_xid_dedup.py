from sentinel_agent.monitor.xid_dedup import WAIT, Heard, events_without_line, hear_event, is_duplicate
from sentinel_agent.sources.clock import Moment

GPU = "0000:17:00"


def at(uptime):
    return Moment(1e9 + uptime, uptime, "boot")


def signals(heard, uptime):
    return [seen.signal for seen in events_without_line(heard, at(uptime), WAIT)]


def test_an_event_is_dropped_whether_its_line_came_before_or_after():
    heard = Heard()
    assert not is_duplicate(heard, "xid-48.dram", GPU, at(99.9))
    for xid in (48, 63, 999):
        hear_event(heard, GPU, xid, at(100))
    assert not is_duplicate(heard, "xid-63", GPU, at(100.4))
    assert signals(heard, 103) == []


def test_an_event_with_no_line_stands_in_once_and_its_late_line_is_not_counted():
    heard = Heard()
    is_duplicate(heard, "xid-119", "0000:2a:00", at(100))
    is_duplicate(heard, "xid-11", GPU, at(100))
    hear_event(heard, GPU, 119, at(100))
    assert [signals(heard, uptime) for uptime in (101, 102, 103)] == [[], ["xid-119"], []]
    assert [is_duplicate(heard, "xid-119", GPU, at(uptime)) for uptime in (110, 111)] == [True, False]


def test_a_late_line_that_says_more_than_its_event_is_kept():
    heard = Heard()
    hear_event(heard, GPU, 94, at(100))
    assert signals(heard, 103) == ["xid-94"]
    assert not is_duplicate(heard, "xid-94.reset", GPU, at(104))
