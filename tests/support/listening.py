"""A core behind the real listener, in this process."""

import threading
from contextlib import contextmanager

import zmq

from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.ingest.listener import Listener
from sentinel_aggregator.launches import service
from sentinel_aggregator.store.database import Store
from sentinel_shared.credentials import Credentials
from sentinel_simulator.standin.processes import free_ports
from support.centre import RULES, START


@contextmanager
def listening(folder):
    """Yields the core, and a node's way to it."""
    (ours, our_secret), (theirs, their_secret) = (
        [half.decode() for half in zmq.curve_keypair()] for _ in "ab"
    )
    core, endpoint = Core(Store(folder / "store.db"), RULES, {}, START), f"tcp://127.0.0.1:{free_ports(1)[0]}"
    enrolment.add_keys(core.store, [enrolment.Key(ours, "gpu-1", "default", 0)])
    listener, stop = Listener(core, endpoint, their_secret), threading.Event()
    thread = threading.Thread(target=listener.run, args=(stop,))
    with service.running(core, AggregatorSettings(), listener):
        thread.start()
        try:
            yield core, Credentials("gpu-1", (endpoint,), theirs, ours, our_secret)
        finally:
            stop.set()
    thread.join()
