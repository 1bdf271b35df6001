"""Parses one attempt's output for its failure, its readiness and the engine's reported configuration."""

import re
from collections.abc import Iterator

from sentinel_launch.figures import MemoryLog
from sentinel_launch.secrecy import Secrets
from sentinel_shared.failures import Layer
from sentinel_shared.launch.records import Concurrency
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.workload import progress
from sentinel_shared.workload.classifier import Classifier
from sentinel_shared.workload.lines import OutputLine, unpack

_MAX_BACKENDS = 64
_CONFIG = "with config: "
_CONCURRENCY = re.compile(
    r"Maximum concurrency for ([0-9][0-9,]{0,12}) tokens per request: ([0-9]{1,9}(?:\.[0-9]+)?)x"
)
_ARCHITECTURE = re.compile(r"Resolved architecture: (\w{1,100})")
_BATCH = re.compile(r"max_num_batched_tokens=(\d{1,9})")
_BACKENDS = (
    re.compile(r"Using (?P<backend>[\w .]{1,60}?) (?P<layer>attention|(?:\w+ )?MoE) backend"),
    re.compile(r"Using (?P<backend>[\w .]{1,60}?) backend(?: on V1 engine)?\.?$"),
    re.compile(r"Selected (?P<backend>\w{1,80}) for (?P<layer>\w{1,80})"),
    # A row of the table under "Backends selected for".
    re.compile(r"^\s*(?P<layer>\w[\w ]{0,40}?) *\| +\d+ \| (?P<backend>[^|]{1,200}?) *\| "),
)
_TROUBLE = re.compile(r"error|timed out|retrying|couldn't", re.IGNORECASE)
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[(\[{]|[)\]}]|, (?=\w+=)""")


class EngineLog:
    def __init__(self, book: Rulebook, secrets: Secrets, version: str, provider: str) -> None:
        self.classifier, self.memory = Classifier(book, version or None), MemoryLog()
        self._secrets, self._provider = secrets, provider
        self.reached = Layer.CONFIG
        # The configuration that the engine logged, with each value as printed.
        self.config: dict[str, str] = {}
        self.architecture = self.batch = ""
        self.backends: set[str] = set()
        self.concurrency: Concurrency | None = None
        self._provider_failed = False

    @property
    def provider_answered(self) -> bool:
        """True once the model has loaded with no error from the hub. A cached model logs one in an outage."""
        return self.reached >= Layer.INIT and not self._provider_failed

    def read(self, record: str) -> None:
        record = self._secrets.without_own(record)
        # Once the engine serves, its lines can quote requests, and all figures have been logged.
        if not self.classifier.ready:
            if not self.config and "LLM engine" in record and _CONFIG in record:
                self.config = dict(_pairs(record.partition(_CONFIG)[2].partition("\x1b")[0].rstrip()))
            for line in unpack(record):
                self._note(line)
        self.classifier.read(record)

    def _note(self, line: OutputLine) -> None:
        text = line.text
        self.memory.read(line)
        self.reached = max(self.reached, progress.milestone_in(text[:200]) or self.reached)
        if self._provider and self._provider in text:
            self._provider_failed |= bool(_TROUBLE.search(text))
        if found := _CONCURRENCY.search(text):
            self.concurrency = Concurrency(float(found[2]), int(found[1].replace(",", "")))
        elif found := _ARCHITECTURE.search(text):
            self.architecture = self.architecture or found[1]
        elif text.startswith("Chunked prefill is enabled") and (found := _BATCH.search(text)):
            self.batch = found[1]
        elif len(self.backends) < _MAX_BACKENDS:
            found = next(filter(None, (pattern.search(text) for pattern in _BACKENDS)), None)
            if found:
                self.backends.add(f"{found.groupdict().get('layer', 'attention')}: {found['backend']}")


def _pairs(config: str) -> Iterator[tuple[str, str]]:
    """Splits `name=value` pairs. Values nest, so only a comma outside brackets and quotes ends one."""
    depth, start = 0, 0
    for found in _TOKEN.finditer(config + ", end="):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if found[0] == ", " and depth <= 0:
            name, _, value = config[start : found.start()].partition("=")
            yield name, value.strip("', ")
            start = found.end()
