"""Looks at an agent that runs against the stand-in NVML."""

from sentinel_shared.readings import Reading
from sentinel_simulator.standin.gpus import Row


def source(status, name="nvml"):
    return next(one for one in status.sources if one.name == name)


def decided(status):
    return {(finding.verdict.rule, finding.device) for finding in status.findings}


def polls(host, count):
    """Waits until this many more polls have been taken, by changing what they read."""
    for _ in range(count):
        watts = host.gpus.get(7, Row.POWER) // 1000 + 1
        host.gpus.set(7, Row.POWER, watts * 1000)
        status = host.until(lambda now, wanted=watts: now.gpus[-1].readings.get(Reading.POWER_W) == wanted)
    return status
