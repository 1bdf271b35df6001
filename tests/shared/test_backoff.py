from sentinel_shared.backoff import Backoff, CircuitBreaker


def test_the_pause_doubles_up_to_the_longest():
    backoff = Backoff(1, 30)
    assert [backoff.pause(n) for n in (0, 1, 2, 3, 4, 5, 10**6)] == [1, 2, 4, 8, 16, 30, 30]
    assert [backoff.after(pause) for pause in (1, 5, 16, 30)] == [2, 10, 30, 30]


def opened(at):
    breaker = CircuitBreaker(3, Backoff(10, 300))
    for _ in range(3):
        assert not breaker.is_open and breaker.admit(at)
        breaker.failed(at)
    return breaker


def test_an_open_breaker_admits_one_trial_after_each_pause():
    breaker = opened(100)
    assert breaker.is_open and breaker.retry_at == 110
    assert [breaker.admit(now) for now in (100, 109, 110, 111)] == [False, False, True, False]
    breaker.failed(112)
    assert [breaker.admit(now) for now in (131, 132)] == [False, True]


def test_a_success_closes_the_breaker():
    breaker = opened(100)
    breaker.succeeded()
    assert not breaker.is_open and breaker.admit(100) and breaker.admit(100)


def test_a_clock_that_was_set_back_ends_the_pause():
    breaker = opened(100)
    assert [breaker.admit(now) for now in (50, 51)] == [True, False]


def test_a_requested_pause_applies_below_the_threshold():
    breaker = CircuitBreaker(3, Backoff(10, 300))
    breaker.failed(100, at_least=60)
    assert not breaker.is_open
    assert [breaker.admit(now) for now in (159, 160, 160)] == [False, True, True]
