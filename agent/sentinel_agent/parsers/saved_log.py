"""Turns the lines of one saved log into observations, and counts the lines that it cannot use."""

import html
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

import msgspec
from msgspec import Struct, field
from msgspec.structs import astuple

from sentinel_agent.parsers import fabric_manager, services
from sentinel_agent.parsers.kernel import (
    KEYWORDS,
    MAX_RAW,
    START,
    USUAL_XID,
    KernelParser,
    has_keyword,
    match_rules,
    messages,
)
from sentinel_agent.parsers.prefix import MAX_PREFIX, Author, PrefixReader, message_start
from sentinel_agent.parsers.xid import Malformed, read_xid
from sentinel_agent.triage.grouping import Full
from sentinel_shared import hostlist
from sentinel_shared.errors import Refusal
from sentinel_shared.line_schema import LineRules, Writer
from sentinel_shared.observations import Notice, Observation, Stamp

MAX_HOSTS = 65_536
MAX_SHOWN = 10

HOST_DIVIDER = "-" * 15  # `clush -b` and dshbak put a host list between two of these
# The parser's keywords, the marks of a boot or a host, and a message that the journal gave as bytes.
LOG_KEYWORDS = (
    *KEYWORDS,
    HOST_DIVIDER,
    "-- Boot ",
    "-- Reboot --",
    " | rc=",
    "] => {",
    '"MESSAGE":[',
    '"MESSAGE" : [',
    '"MESSAGE": [',
)

_KERNEL = Author.KERNEL
_XID = "NVRM: Xid ("
# Text that starts so is the driver's message, so no rule's message can start earlier in the line.
_DRIVER_STARTS = ("NVRM", "SXid", "Xid", "nvidia-nvswitch")
_DRIVER = (*_DRIVER_STARTS, "nvidia")
_DECORATION = re.compile(
    r"\x1b\[[0-9;]*[A-Za-z]|[\ufeff\u200b]|</?(?:code|pre|span|p|div|b|a|td|tr|li)\b[^<>]{0,200}>"
)
_TAG = re.compile(r"</|<br")
_BREAKS = re.compile(r"[\r\x00]+|<br ?/?>")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_ANSIBLE = re.compile(rf"({hostlist.NAME}) \| \w+(?: \| rc=|!? => )|\w+: \[({hostlist.NAME})\]")
_HOSTS = re.compile(r"([\w.,\[\]-]{1,2000})(?: \(\d+\))?")
_HEAD = re.compile(r".{0,100}?\d:\d\d:\d\d\S* +\S+ +\S+: |.{0,100}?\] ")
_PROCESS = re.compile(r".{0,60}\d:\d\d:\d\d\S* +\S+ +(?!kernel)[\w./@()-]+(?:\[\d+\])?: |.*?\w\[\d+\]: ")
_WORD_BREAK, _MAX_PREFIX_WORDS = re.compile(r'[ |",;]+'), 12
# A service logs with a facility of its own, which would mark a kernel's line as a user's.
_PRIORITY = re.compile(r"^<\d{1,3}>")
_LOOKS_LIKE_XID = re.compile(r"Xid +\(|NVRM: +Xid\b")


class RejectedLine(Struct, frozen=True):
    reason: str
    line: str


class Account(Struct):
    """Counts of the driver's lines, the jobs' logs and the rejected records in a scan."""

    driver_lines: int = 0
    job_logs: int = 0
    engines_ready: int = 0
    not_the_kernels: int = 0
    rejected: int = 0
    rejections: list[RejectedLine] = []

    def reject(self, reason: str, line: str) -> None:
        self.rejected += 1
        if len(self.rejections) < MAX_SHOWN:
            self.rejections.append(RejectedLine(reason, line[:MAX_RAW]))


class _JournalEntry(Struct):
    message: str | list[int] = field(name="MESSAGE")
    transport: str | None = field(name="_TRANSPORT", default=None)
    facility: str | int = field(name="SYSLOG_FACILITY", default="0")
    user: str | int | None = field(name="_UID", default=None)
    unit: str | None = field(name="_SYSTEMD_UNIT", default=None)
    program: str | None = field(name="SYSLOG_IDENTIFIER", default=None)
    host: str | None = field(name="_HOSTNAME", default=None)
    boot: str | None = field(name="_BOOT_ID", default=None)
    wall: str | int | None = field(name="__REALTIME_TIMESTAMP", default=None)
    uptime: str | int | None = field(name="__MONOTONIC_TIMESTAMP", default=None)


class SavedLog:
    def __init__(
        self,
        name: str,
        node: str | None,
        now: float,
        account: Account,
        observe: Callable[[Observation], None],
        rules: LineRules,
    ) -> None:
        self._name, self._account, self._observe, self._rules = name, account, observe, rules
        self._prefixes = PrefixReader(now)
        self._parsers: dict[str | None, KernelParser] = {}
        self._default_host = node
        # A line that names no host belongs to the only host so far, or to the hosts of the last heading.
        self._hosts: list[str | None] = [node]
        self._hosts_named = 0
        self._previous: tuple[Author, str | None, Stamp] = Author.KERNEL, None, Stamp()

    def read(self, line: str) -> None:
        line = line.rstrip("\r")
        # Separate searches for one character are several times faster than one regular expression.
        controls = "\x1b" in line or "\r" in line or "\0" in line or "\t" in line
        if controls or not line.isascii() or "&" in line or ("<" in line and _TAG.search(line)):
            for position, piece in enumerate(map(_undecorated, _BREAKS.split(line))):
                # A process can put a line break in its message. The indent keeps the rest attributed to it.
                continues = position and (START.match(piece) or has_keyword(piece, self._rules))
                self._read(f" {piece}" if continues else piece)
        elif '"' in line or not self._read_usual_xid(line):
            self._read(line)

    def _read_usual_xid(self, line: str) -> bool:
        """Does what `_read` does with the lines of a flood, in fewer steps. Returns False for any other."""
        start, raw = line.find(_XID), line.rstrip()
        text = raw[start:]
        if not text.startswith(USUAL_XID) or text[-1] == "]":
            return False
        author, host, log, stamp = self._prefixes.read(line[:start])
        if author is not _KERNEL or stamp is None or host not in self._parsers:
            return False
        self._previous = author, host, stamp
        self._account.driver_lines += 1
        raw, log = raw.lstrip()[:MAX_RAW], log or self._name
        try:
            signal, device, process, detail, place, _, _ = astuple(read_xid(text))
            for node in (host,) if host else self._hosts:
                self._observe(Observation(signal, stamp, raw, device, node, process, detail, place, log))
        except (Malformed, Full) as error:
            self._account.reject(str(error), raw)
        return True

    def _read(self, line: str) -> None:
        start = line.find(_XID)
        if start < 0:
            found = START.search(line)
            start = found.start() if found else -1
        if '"' in line and _is_json(line, start):
            return self._read_json(line)
        if not line.startswith(_DRIVER_STARTS, start) and has_keyword(line, self._rules):
            if service := services.split(line):
                return self._read_service(line, *service)
            start = self._start_for_rules(line, start)
        # /proc/version reads like the kernel's first line, but says nothing of when it booted.
        if start < 0 or (start == 0 and line.startswith("Linux version")):
            if start < 0 and not _PROCESS.match(line) and self._holds_a_rules_message(line):
                self._skip_foreign_line(Author.UNKNOWN, line)
            return self._read_context(line)
        prefix = line[:start]
        author, host, log, stamp = self._prefixes.read(prefix)
        if stamp is None:
            if prefix.isspace():
                author, host = self._previous[:2]
            stamp = self._previous[2] if host in (None, self._previous[1]) else Stamp()
        self._previous = author, host, stamp
        if author is not _KERNEL:
            return self._skip_foreign_line(author, line)
        return self._parse_message(
            _message(line, start), line.strip()[:MAX_RAW], host, log or self._name, stamp
        )

    def _start_for_rules(self, line: str, start: int) -> int:
        """A rule's message can begin with any words, so only its prefix can show where it starts."""
        if start >= 0 and self._prefixes.read(line[:start])[0] is _KERNEL:
            return start
        found = message_start(line)
        if found is not None and (start < 0 or match_rules(_message(line, found), self._rules)):
            return found
        return start

    def _read_service(self, line: str, prefix: str, text: str, writer: Writer) -> None:
        author, host, log, stamp = self._prefixes.read(_PRIORITY.sub("<0>", prefix))
        self._previous = Author.USER, host, stamp or self._previous[2]
        if author is _KERNEL:
            raw, stamp = line.strip()[:MAX_RAW], stamp or Stamp()
            self._parse_message(text.rstrip(), raw, host, log or self._name, stamp, writer)
        else:
            self._skip_foreign_line(author, line)

    def _parse_message(
        self, text: str, raw: str, host: str | None, log: str, stamp: Stamp, writer: Writer | None = None
    ) -> None:
        parser = self._parsers.get(host) or self._add_host(host)
        if parser is None:
            return self._account.reject(f"the log names more than {MAX_HOSTS:,} hosts", raw)
        for message in messages(text):
            self._account.driver_lines += writer is None and message.startswith(_DRIVER)
            try:
                if fact := parser.read(message, self._rules, stamp.uptime or stamp.wall, writer):
                    signal, device, process, detail, place, gpu, count = astuple(fact)
                    for node in (host,) if host else self._hosts:
                        self._observe(
                            Observation(
                                signal,
                                stamp,
                                raw,
                                device,
                                node,
                                process,
                                detail,
                                place,
                                log,
                                gpu,
                                count=count,
                            )
                        )
            except (Malformed, Full) as error:
                self._account.reject(str(error), raw)
        return None

    def _add_host(self, host: str | None) -> KernelParser | None:
        if len(self._parsers) >= MAX_HOSTS:
            return None
        if host:
            self._hosts_named += 1
            self._hosts = [host if self._hosts_named == 1 else self._default_host]
        return self._parsers.setdefault(host, KernelParser())

    def _skip_foreign_line(self, author: Author, line: str) -> None:
        if author is Author.USER:
            self._account.not_the_kernels += "NVRM" in line or "Xid" in line
        elif _LOOKS_LIKE_XID.search(line) or self._holds_a_rules_message(line):
            self._account.reject(
                "what comes before it is no log prefix that we know, so the kernel may not have written it",
                line,
            )

    def _holds_a_rules_message(self, line: str) -> bool:
        if not has_keyword(line, self._rules):
            return False
        starts = (found.end() for found in _WORD_BREAK.finditer(line, 0, MAX_PREFIX))
        return any(match_rules(line[start:], self._rules) for start in islice(starts, _MAX_PREFIX_WORDS))

    def _read_context(self, line: str) -> None:
        """Reads a line with no kernel message, which can still give the host or author of the next lines."""
        if line.startswith(HOST_DIVIDER) and (found := _HOSTS.fullmatch(line.lstrip("-").strip())):
            with suppress(Refusal):
                self._begin_section(hostlist.expand(found[1]))
        elif found := _ANSIBLE.match(line):
            self._begin_section([found[1] or found[2]])
        elif line.startswith(("-- Boot ", "-- Reboot --")) and self._hosts_named < 2:
            self._observe(
                Observation(Notice.BOOT, Stamp(), line[:MAX_RAW], node=self._hosts[0], log=self._name)
            )
        elif found := _HEAD.match(line):
            author, host, _, stamp = self._prefixes.read(found[0])
            self._previous = (
                author if author is Author.USER else Author.KERNEL,
                host,
                stamp or self._previous[2],
            )
        elif line[:1].strip():
            self._previous = Author.KERNEL, None, self._previous[2]

    def _begin_section(self, hosts: list[str]) -> None:
        self._hosts = [*hosts] or [self._default_host]
        self._previous = Author.KERNEL, None, Stamp()

    def _read_json(self, line: str) -> None:
        if '"MESSAGE"' in line:
            return self._read_journal(line)
        # Ansible and log shippers put whole kernel lines inside JSON strings, Ansible twice over.
        self._read_context(line)
        seen = set()
        for found in _JSON_STRING.finditer(line):
            with suppress(msgspec.DecodeError):
                for inner in msgspec.json.decode(found[0], type=str).splitlines():
                    if inner not in seen and (START.search(inner) or has_keyword(inner, self._rules)):
                        seen.add(inner)
                        self._read(inner.replace('"', "'"))
        if not seen and _LOOKS_LIKE_XID.search(line):
            self._account.reject("it is inside JSON that is broken or cut off", line)
        return None

    def _read_journal(self, line: str) -> None:
        try:
            entry = msgspec.json.decode(line[line.find("{") : line.rfind("}") + 1], type=_JournalEntry)
            text = (
                entry.message
                if isinstance(entry.message, str)
                else bytes(entry.message).decode(errors="replace")
            )
            stamp = Stamp(_seconds(entry.wall), _seconds(entry.uptime), entry.boot and entry.boot[:64])
        except (ValueError, RecursionError, msgspec.DecodeError):
            if _LOOKS_LIKE_XID.search(line):
                self._account.reject("it is a journal entry that is broken or cut off", line)
            return
        found = START.search(text)
        for_rule = not (found and found[0].startswith(_DRIVER_STARTS)) and has_keyword(text, self._rules)
        if not (found or for_rule):
            return
        host = entry.host if entry.host and re.fullmatch(hostlist.NAME, entry.host) else None
        as_root = str(entry.user) == "0" and entry.program in fabric_manager.PROGRAMS
        if as_root or entry.unit == fabric_manager.UNIT:
            message = fabric_manager.message_of(text)
            self._parse_message(message, text[:MAX_RAW], host, self._name, stamp, Writer.FABRIC_MANAGER)
        elif writer := services.PROGRAMS.get(entry.program or "") if _is_the_systems(entry) else None:
            self._parse_message(text.rstrip(), text[:MAX_RAW], host, self._name, stamp, writer)
        elif entry.transport is None:
            self._skip_foreign_line(Author.UNKNOWN, line)
        elif entry.transport != "kernel" or str(entry.facility) != "0":
            self._skip_foreign_line(Author.USER, text)
        elif found and found.start() and not for_rule:
            self._skip_foreign_line(Author.UNKNOWN, text)
        else:
            self._parse_message(text.rstrip(), text[:MAX_RAW], host, self._name, stamp)


def _is_the_systems(entry: _JournalEntry) -> bool:
    """journald sets the user and the unit itself. systemd-networkd has a user of its own."""
    return str(entry.user) == "0" or entry.unit == f"{entry.program}.service"


def _message(line: str, start: int) -> str:
    text = line[start:].rstrip()
    # rsyslog writes `message repeated 3 times: [ text]`.
    return text.removesuffix("]") if text.endswith("]") and "message repeated" in line[:start] else text


def _is_json(line: str, start: int) -> bool:
    """True if the line opens as JSON does. A quote further on belongs to somebody's message."""
    opening = line.lstrip(" \t[,\x1e").removeprefix("data: ")
    if opening.startswith('"') and not opening.rstrip(", ]").endswith('"'):
        return '"MESSAGE"' in line
    return opening.startswith(("{", '"')) or bool(_ANSIBLE.match(line) and "{" in line[: max(start, 0)])


def _seconds(microseconds: str | int | None) -> float | None:
    if microseconds is not None and not 0 <= int(microseconds) < 9e15:
        raise ValueError("not a time")
    return None if microseconds is None else int(microseconds) / 1e6


def _undecorated(line: str) -> str:
    """Removes the colour codes, tags and entities that a terminal, a chat or a web page adds."""
    line = html.unescape(_DECORATION.sub("", line)).replace("\t", " ")
    return unicodedata.normalize("NFKC", line)
