"""The short cuts for a flood must leave what the plain way leaves."""

import random

import pytest

from sentinel_agent.offline.repeats import Repeats
from sentinel_agent.parsers.saved_log import Account, SavedLog
from sentinel_agent.triage import grouping
from sentinel_agent.triage.engine import Engine
from support.logs import BOOK, FORMS, LOAD, NOW, A, B, at, recovery, xid


class PlainLog(SavedLog):
    def _read_usual_xid(self, line):
        return False


def flood(seed):
    """Runs of one Xid, in which the time, the boot, the process and the place sometimes jump."""
    chance, second, booted = random.Random(seed), 0.0, -500.0
    for _ in range(12):
        code, device = chance.choice([13, 31, 43, 45, 48, 79, 119, 154]), chance.choice([A, B])
        pids, name, step = chance.choice([1, 5, 999]), "python", chance.choice([0, 0.001, 1])
        uptime, host = chance.random() < 0.5, chance.choice(["gpu-01", "gpu-01", "gpu-02"])
        for _ in range(chance.randrange(60)):
            second += step
            if chance.random() < 0.06:
                second += chance.choice([-0.01, -100, 20, 4000, 0])
                booted = chance.choice([min(booted, second), min(booted, second), second - 0.0001])
                name = chance.choice(["python", "<unknown>", "train"])
            body = f"Exception on (GPC {chance.randrange(30) // 29}, TPC 4, SM 0)" if code == 13 else None
            line = xid(code, device, body, name, 1 + chance.randrange(pids))
            line = recovery(chance.randrange(20) // 19, device) if code == 154 else line
            line = LOAD if chance.random() < 0.005 else line
            yield at(second, f"[{second - booted:.6f}] {line}" if uptime else line, host)


def read(lines, plain):
    engine, account, handed = Engine(BOOK), Account(), []

    def observe(seen):
        engine.observe(seen)
        handed.append(seen)

    repeats = Repeats(BOOK, observe)
    kind, to = (PlainLog, observe) if plain else (SavedLog, repeats.observe)
    log = kind("log", None, NOW, account, to, BOOK.lines)
    for line in lines:
        log.read(line)
    repeats.flush()
    return (engine.nodes, account), len(handed)


@pytest.mark.parametrize("limit", [grouping.MAX_FINDINGS, 1])
def test_a_flood_leaves_the_same_state_in_fewer_steps(monkeypatch, limit):
    monkeypatch.setattr(grouping, "MAX_FINDINGS", limit)
    saved = 0
    for seed in range(20):
        lines = list(flood(seed))
        (quick, few), (plain, many) = read(lines, plain=False), read(lines, plain=True)
        assert quick == plain, seed
        saved += many - few
    assert saved > 200


def test_an_xid_is_read_alike_after_any_prefix():
    prefixes = [*(form[0] for form in FORMS), "Mar  2 10:00:00 gpu-01 bash[7]: ", "what is this "]
    texts = xid(79), xid(79) + " ]", xid(31, name="python") + "  ", f"NVRM: Xid (PCI:{A}): broken"
    lines = [prefix + text for prefix in prefixes for text in texts]
    assert read(lines, plain=False)[0] == read(lines, plain=True)[0]
