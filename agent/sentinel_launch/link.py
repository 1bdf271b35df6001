"""Reaches the knowledge base through the agent on this node. Every way of failing is a `Refusal`."""

import socket
import struct
from pathlib import Path
from typing import TypeVar

import msgspec

from sentinel_agent.daemon import relay
from sentinel_agent.daemon.control import address_in
from sentinel_shared import wire
from sentinel_shared.errors import Refusal
from sentinel_shared.launch.questions import Question, UnknownFailure
from sentinel_shared.launch.records import Launch

T = TypeVar("T")

# The agent's own wait for the aggregator, and a little more.
PATIENCE = relay.TIMEOUT + 1.0


class AgentLink:
    def __init__(self, state: Path) -> None:
        self._folder = state / relay.FOLDER

    def ask(self, message: Question | UnknownFailure, shape: type[T]) -> T:
        try:
            return msgspec.msgpack.decode(
                self._call(relay.RelayCall(wire.encode(message))).answer, type=shape
            )
        except wire.DECODE_ERRORS as error:
            raise Refusal(f"the aggregator's answer cannot be read: {error}") from None

    def report(self, launch: Launch) -> bool:
        """False if the agent keeps it for later."""
        return not self._call(relay.RelayCall(wire.encode(launch), launch.id)).waits

    def _call(self, call: relay.RelayCall) -> relay.Relayed:
        try:
            with socket.socket(socket.AF_UNIX) as line:
                # With Python's own timeout, connecting fails at once while others have filled the queue.
                line.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", int(PATIENCE), 0))
                with address_in(self._folder, relay.SOCKET) as address:
                    line.connect(address)
                line.settimeout(PATIENCE)
                line.sendall(wire.encode(call))
                line.shutdown(socket.SHUT_WR)
                relayed = msgspec.msgpack.decode(
                    relay.read_to_end(line, wire.MAX_MESSAGE, PATIENCE), type=relay.Relayed
                )
        except (FileNotFoundError, ConnectionRefusedError):
            raise Refusal(f"no agent listens in {self._folder}") from None
        except (OSError, *wire.DECODE_ERRORS) as error:
            raise Refusal(f"the agent does not answer in {self._folder}: {error}") from None
        if relayed.refused:
            raise Refusal(relayed.refused)
        return relayed
