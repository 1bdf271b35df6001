import threading

from sentinel_aggregator.ingest.fair_lock import FairLock
from sentinel_simulator.standin.host import eventually


def test_a_thread_that_waits_goes_before_the_holders_next_turn():
    lock, turns = FairLock(), []

    def wait():
        with lock:
            turns.append("waiter")

    waiter = threading.Thread(target=wait)
    with lock:
        with lock:
            waiter.start()
            eventually(lock._next.locked)
        turns.append("holder")
    with lock:
        turns.append("holder again")
    waiter.join()
    assert turns == ["holder", "waiter", "holder again"]
