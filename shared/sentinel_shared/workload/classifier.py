"""Reads one run's output line by line, and finds the root cause of its failure. No I/O; bounded memory."""

import re
from functools import lru_cache

from msgspec import Struct

from sentinel_shared.failures import Failure, Frame, Layer
from sentinel_shared.observations import Stamp
from sentinel_shared.output_schema import Role
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import Blame
from sentinel_shared.workload import progress
from sentinel_shared.workload.lines import MAX_LINE, OutputLine, unpack
from sentinel_shared.workload.matching import Error, Match, Matcher, failure_of
from sentinel_shared.workload.sieve import FOLLOWING, Sieve

MAX_WRITERS = 256
MAX_FRAMES = 60
MAX_UNKNOWN = 32
MAX_EVIDENCE = 6

# A traceback frame as Python prints it, or as IPython and rich do.
_FRAME = re.compile(
    r'File "([^"]{1,400})", line (\d{1,9}),? in (\S{1,100})'
    r"|^(?:File )?(\S{1,400}\.py):(\d{1,9}),? in ([\w.<>]{1,100})"
)
_TYPE = r"(?:[A-Za-z_]\w*\.){0,8}(?:[A-Z]\w{0,60})?(?:Error|Exception)(?:\(\w+\))?"
_OPENS_TYPED = re.compile(rf"(?!Error\b){_TYPE}(?::|$)")
# The exception that ends a traceback may follow an unknown prefix, and its name need not end in Error.
_ENDS_TRACEBACK = re.compile(rf"(?<![\w.]){_TYPE}(?::|$)|^(?:[a-z_]\w*\.){{0,8}}[A-Z][a-z]\w*[a-z](?:: |$)")
_SOURCE = re.compile(r"""(?:[-❱> ]*\d+ [ │]*)?(?:raise |except |assert |f?"|logger\.)|-*> \d+ |[~^ ]+$""")
_NO_FAILURE = re.compile(r"(?:\w+\.)*(?:KeyboardInterrupt|SystemExit|CancelledError|GeneratorExit)\b")
_SERVING = re.compile(r"/starlette/|/uvicorn/protocols/|/entrypoints/.*serving")
_GPU_WORK = re.compile(r"vllm|torch|cuda|nccl|triton|EngineCore|transformers|huggingface", re.IGNORECASE)


class _Writer(Struct):
    """The parsing state of one process. Processes interleave their lines, so each has its own traceback."""

    frames: list[Frame] = []
    in_traceback: bool = False
    # The indentation of the last frame. Lines indented further are source code.
    indent: int = MAX_LINE
    ignored: bool = False
    announced: bool = False
    error: Error | None = None


_matcher = lru_cache(maxsize=4)(Matcher)


class Classifier:
    def __init__(self, book: Rulebook, version: str | None = None) -> None:
        self.version = version
        # Whether anything shows that this is the output of work on a GPU.
        self.gpu_work = False
        self.ready = False
        self._matcher, self._sieve = _matcher(book), Sieve(book)
        self._writers: dict[str, _Writer] = {}
        self._last = _Writer()
        self._matches: dict[str, Match] = {}
        self._reached: Layer | None = None
        self._position = 0
        self._stamp = Stamp()

    def is_over(self, line: OutputLine) -> bool:
        """True if this run has become ready or failed, and the line starts a new run."""
        begins = any(banner in line.text[:80] for banner in progress.BANNERS)
        return begins and (self.ready or self.failure() is not None)

    def read(self, record: str) -> None:
        if self._sieve.passes(record):
            for line in unpack(record):
                self.take(line)

    def take(self, line: OutputLine, stamp: Stamp | None = None) -> None:
        """Reads one line that the caller has already filtered and unpacked, with its time if known."""
        self._position += 1
        self._stamp = stamp or self._stamp
        self.gpu_work |= line.level is not None
        text, writer = line.text.strip(), self._writer(line)
        if line.level in ("INFO", "DEBUG"):
            # These levels are never read as errors, because they can quote a user's request.
            self._close(writer)
            self._note_progress(text)
        elif found := _FRAME.search(text):
            self._add_frame(writer, *filter(None, found.groups()))
            writer.indent = _indent(line)
        elif "Traceback (most recent" in text or text.startswith("Exception ignored"):
            self._close(writer)
            writer.ignored |= text.startswith("Exception ignored")
            writer.announced |= self._matcher.has_phrase(text)
            writer.frames, writer.in_traceback = [], True
        elif not text:
            self._close(writer)
        elif not (writer.in_traceback and (_SOURCE.match(text) or _indent(line) > writer.indent)):
            self._note_progress(text)
            self._read_message(writer, line, text)

    def failure(self) -> Failure | None:
        """The root cause among the lines read so far."""
        return found[0] if (found := self.dated_failure()) else None

    def dated_failure(self) -> tuple[Failure, Stamp] | None:
        matches = dict(self._matches)
        for writer in self._writers.values():
            if writer.error:
                self._keep(matches, self._matcher.match(writer.error, self.version))
        died = any(one.role is Role.WRAPPER for one in matches.values())
        found = sorted(
            (one for one in matches.values() if died or one.rule or not one.error.handled),
            key=lambda one: one.error.position,
        )
        if not found:
            return None
        root = _root(found)
        rest = root.error.texts[1:4] if root.error.typed or root.error.line.prefixed else []
        lines = [root.error.line.raw, *rest, *(one.error.line.raw for one in found if one is not root)]
        # A line can appear both as a continuation and as an error of its own; keep the longer form.
        lines = [one for one in lines if not any(one != other and other.endswith(one) for other in lines)]
        return failure_of(root, list(dict.fromkeys(lines))[:MAX_EVIDENCE], self.version), root.error.stamp

    def _writer(self, line: OutputLine) -> _Writer:
        """A line with no prefix at all may be the rest of a wrapped one."""
        if line.prefixed or not self._last.error or _OPENS_TYPED.match(line.text):
            if line.writer not in self._writers and len(self._writers) >= MAX_WRITERS:
                self._close(self._writers.pop(next(iter(self._writers))))
            self._last = self._writers.setdefault(line.writer, _Writer())
        return self._last

    def _note_progress(self, text: str) -> None:
        text = text[:200]
        version, reached = progress.version_in(text), progress.milestone_in(text)
        self.version = self.version or version
        self.gpu_work |= bool(version or reached)
        if reached or progress.SERVER_READY in text:
            self._reached = reached or self._reached
            self.ready = reached in (None, Layer.RUNTIME)
            for writer in self._writers.values():
                self._close(writer)
            self._matches = {name: one for name, one in self._matches.items() if not self._survived(one)}

    def _survived(self, found: Match) -> bool:
        """True if the engine got past the error: any progress for a transient one, or ready if unknown."""
        if found.rule:
            return found.rule.layer is Layer.TRANSIENT
        return self.ready and found.role is Role.UNKNOWN and not found.error.announced

    def _add_frame(self, writer: _Writer, file: str, number: str, function: str) -> None:
        self._close(writer)
        if not writer.in_traceback:
            writer.frames, writer.in_traceback = [], True
        self.gpu_work = self.gpu_work or bool(_GPU_WORK.search(file))
        writer.frames.append(Frame(file, int(number), function))
        del writer.frames[:-MAX_FRAMES]

    def _read_message(self, writer: _Writer, line: OutputLine, text: str) -> None:
        ends = writer.in_traceback and _ENDS_TRACEBACK.search(text)
        typed, before = ends or _OPENS_TYPED.match(text), writer.error
        phrase = self._matcher.has_phrase(text)
        if before and not typed and self._continues(before, line, phrase):
            before.texts.append(line.text)
            if not phrase:
                return
        if not (typed or phrase):
            return
        self._close(writer)
        frames = (
            tuple(writer.frames) if writer.in_traceback else before.frames if before and not typed else ()
        )
        text = text[typed.start() :] if typed else text
        skipped = writer.ignored or _NO_FAILURE.match(text)
        if typed:
            writer.in_traceback = writer.ignored = False
        if skipped and not phrase:
            return
        self.gpu_work = self.gpu_work or bool(_GPU_WORK.search(line.raw))
        handled = (self.ready and line.level is not None) or any(_SERVING.search(one.file) for one in frames)
        layer = progress.layer_of(frames, self._reached)
        writer.error = Error(
            [text], line, bool(typed), frames, layer, self._position, self._stamp, writer.announced, handled
        )

    def _continues(self, error: Error, line: OutputLine, phrase: bool) -> bool:
        near = self._position - error.position <= FOLLOWING and sum(map(len, error.texts)) < MAX_LINE
        if not line.prefixed:
            return near and (error.typed or not phrase)
        alike = line.level == error.line.level and bool(line.time) == bool(error.line.time)
        return near and alike and error.typed

    def _close(self, writer: _Writer) -> None:
        if writer.error:
            found = self._matcher.match(writer.error, self.version)
            self._keep(self._matches, found)
            writer.announced |= bool(found and found.role is Role.WRAPPER and not found.error.typed)
            writer.error = None

    def _keep(self, matches: dict[str, Match], found: Match | None) -> None:
        """Keeps the first occurrence of each failure, unless a later one adds a traceback."""
        if found is None:
            return
        name = found.rule.id if found.rule else found.fingerprint
        first = matches.get(name)
        if first and _completeness(found) > _completeness(first):
            found.error.position, found.error.stamp = first.error.position, first.error.stamp
        elif first:
            return
        elif not found.rule and sum(not one.rule for one in matches.values()) >= MAX_UNKNOWN:
            # Evict an error from a bad request, so that those cannot crowd out the fatal error.
            spare = next((key for key, one in matches.items() if not one.rule and _is_evictable(one)), None)
            if spare is None:
                return
            del matches[spare]
        matches[name] = found


def _indent(line: OutputLine) -> int:
    return len(line.text) - len(line.text.lstrip())


def _is_evictable(found: Match) -> bool:
    return found.role is Role.UNKNOWN and not found.error.announced and found.error.handled


def _completeness(found: Match) -> tuple[bool, bool, bool]:
    return found.error.announced and not found.rule, bool(found.error.frames), found.error.typed


def _root(found: list[Match]) -> Match:
    """Picks the root cause. `found` is in log order, and `max` returns the first of equal items."""
    causes, symptoms, unknown = (
        [one for one in found if one.role is role] for role in (Role.CAUSE, Role.SYMPTOM, Role.UNKNOWN)
    )
    if causes:
        return max(causes, key=lambda one: bool(one.rule and one.rule.blame is Blame.HARDWARE))
    if symptoms:
        before = symptoms[0].error.position
        unknown = [one for one in unknown if one.error.position < before and one.error.frames]
    if unknown:
        return max(unknown, key=lambda one: (one.error.announced, not one.error.handled, one.error.typed))
    return max(symptoms or found, key=lambda one: one.rule.confidence if one.rule else 0)
