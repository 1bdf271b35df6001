"""Reaches the knowledge base through the agent on this node. Every failure raises `Refusal`."""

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
TIMEOUT = relay.TIMEOUT + 1.0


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
        """Returns False if the agent has queued the record, and not yet delivered it."""
        return not self._call(relay.RelayCall(wire.encode(launch), launch.id)).waits

    def _call(self, call: relay.RelayCall) -> relay.Relayed:
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                # Use the kernel's timeout: with Python's, `connect` fails at once if the backlog is full.
                connection.setsockopt(
                    socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", int(TIMEOUT), 0)
                )
                with address_in(self._folder, relay.SOCKET) as address:
                    connection.connect(address)
                connection.settimeout(TIMEOUT)
                connection.sendall(wire.encode(call))
                connection.shutdown(socket.SHUT_WR)
                relayed = msgspec.msgpack.decode(
                    relay.read_to_end(connection, wire.MAX_MESSAGE, TIMEOUT), type=relay.Relayed
                )
        except (FileNotFoundError, ConnectionRefusedError):
            raise Refusal(f"no agent listens in {self._folder}") from None
        except (OSError, *wire.DECODE_ERRORS) as error:
            raise Refusal(f"the agent does not answer in {self._folder}: {error}") from None
        if relayed.refused:
            raise Refusal(relayed.refused)
        return relayed
