import pytest

from sentinel_aggregator.config.model import Model
from sentinel_aggregator.synthesis import queries
from sentinel_aggregator.synthesis.worker import Worker
from support.receivers import Receiver, saying
from support.reporting import Centre


class Bench:
    """A core, and its worker driven by hand against a real HTTP server."""

    def __init__(self, server):
        self.server, self.centre, self.past = server, Centre(), None

    def start(self, **settings):
        self.model = Model(**{"url": f"{self.server.url}/v1", "name": "test", "settle": "0s"} | settings)
        self.worker = Worker(self.centre.core, self.model, self.past, lambda: self.centre.now)
        return self

    def work(self, after=1):
        """Lets time pass, then makes every call that is due. Returns how many."""
        self.centre.wait(after)
        calls = 0
        while self.worker.step():
            calls += 1
        return calls

    def latest(self, number):
        return queries.latest(self.centre.core, self.model, number, self.centre.now)

    def ask(self, *lines, node="gpu-01", **how):
        number = self.centre.fault(node, *lines, **how)
        assert self.work() == 1
        return self.latest(number).synthesis


@pytest.fixture
def server():
    with Receiver(saying()) as receiver:
        yield receiver


@pytest.fixture
def bench(server):
    return Bench(server).start()
