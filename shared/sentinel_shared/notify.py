"""Sends sd_notify messages to systemd. Each is one datagram, so the optional systemd-python is not used."""

import os
import socket
from contextlib import suppress


class Notifier:
    def __init__(self) -> None:
        # Removed from the environment, so that no child process can notify systemd in the daemon's name.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        limit = os.environ.pop("WATCHDOG_USEC", "")
        self.watchdog = int(limit) / 1e6 if limit.isdecimal() and int(limit) else None
        self._fed = 0.0

    def send(self, text: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
                line.sendto(text.encode(), socket.MSG_DONTWAIT, self._address)

    def feed_watchdog(self, uptime: float) -> None:
        if self.watchdog and uptime - self._fed >= self.watchdog / 4:
            self._fed = uptime
            self.send("WATCHDOG=1")
