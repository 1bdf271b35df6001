"""Reads one run's output line by line, and finds the root cause of its failure. No I/O; bounded memory."""

import re
from functools import lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from sentinel_shared.failures import Failure, Frame, Layer
from sentinel_shared.observations import Stamp
from sentinel_shared.output_schema import Role
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.workload import progress, torchrun
from sentinel_shared.workload.attribution import conclude
from sentinel_shared.workload.lines import MAX_LINE, OutputLine, unpack
from sentinel_shared.workload.matching import Error, Match, Matcher
from sentinel_shared.workload.ranks import LineOrigin, RankMap, origin_in_path, origin_of, tagged_rank
from sentinel_shared.workload.reports import GONE_ON, Reports
from sentinel_shared.workload.sieve import FOLLOWING, Sieve

MAX_WRITERS = 256
MAX_FRAMES = 60
MAX_SHAPES = 4096
# A line that differs from this many earlier ones only in its numbers is counted, and not parsed again.
REPEATS = 48

# A traceback frame as Python prints it, or as IPython and rich do.
_FRAME = re.compile(
    r'File "([^"]{1,400})", line (\d{1,9}),? in (\S{1,100})'
    r"|^(?:File )?(\S{1,400}\.py):(\d{1,9}),? in ([\w.<>]{1,100})"
    r"|^(\S{1,400}\.py) in ([\w.<>]{1,100})\("
)
_TYPE = r"(?:[A-Za-z_]\w*\.){0,8}(?:[A-Z]\w{0,60})?(?:Error|Exception)(?:\(\w+\))?"
_OPENS_TYPED = re.compile(rf"(?!Error\b){_TYPE}(?::|$)")
# The exception that ends a traceback may follow an unknown prefix, and its name need not end in Error.
_ENDS_TRACEBACK = re.compile(rf"(?<![\w.]){_TYPE}(?::|$)|^(?:[a-z_]\w*\.){{0,8}}[A-Z][a-z]\w*[a-z](?:: |$)")
_SOURCE = re.compile(r"""(?:[-❱> ]*\d+ [ │]*)?(?:raise |except |assert |f?"|logger\.)|-*> \d+ |[~^ ]+$""")
_NO_FAILURE = re.compile(r"(?:\w+\.)*(?:KeyboardInterrupt|SystemExit|CancelledError|GeneratorExit)\b")
_BANNER = re.compile("|".join(map(re.escape, progress.BANNERS)))
_SLURM = re.compile(r"srun: |slurmstepd|CANCELLED AT")
# Ray heads a task's traceback so, and again in each caller that the exception passes through.
_RAY_TASK = re.compile(r"RayTaskError\S*: .{0,8}ray::.{0,300}?\(pid=\d+, ip=([\d.]{7,15})[,)]")
_IGNORED = ("Exception ignored", "--- Logging error ---")
_SERVING = re.compile(r"/starlette/|/uvicorn/protocols/|/entrypoints/.*serving")
_GPU_WORK = re.compile(
    r"vllm|torch|cuda|nccl|triton|EngineCore|transformers|huggingface|deepspeed|megatron|sglang|jax|c10d",
    re.IGNORECASE,
)
_WARNING = re.compile(r"(?<!\w)(?:W\d{3,4} \d|\[W |[A-Z]\w+Warning: |WARNING\b|\[warning\])(?!.*ERROR)")
# A traceback that starts in one of these was not caught.
_TOP_LEVEL = ("<module>", "_run_module_as_main", "_wrap")
_NUMERALS = b"0123456789abcdef"
# The numbers in these lines tell one failure, rank or host from another.
_NEVER_A_REPEAT = re.compile(
    r"exitcode|srun: |return code|peer|NCCL WARN|(?:time|host|rank) +: |Root Cause"
    # These set the state in which the following lines are read.
    r"|Exception ignored|^Traceback|^$"
)


class _Writer(Struct):
    """The parsing state of one process. Processes interleave their lines, so each has its own traceback."""

    frames: list[Frame] = []
    in_traceback: bool = False
    # The indentation of the last frame. Lines indented further are source code.
    indent: int = MAX_LINE
    uncaught: bool = False
    ignored: bool = False
    announced: bool = False
    error: Error | None = None
    # The errors that the current traceback is chained to, and whether the next traceback is chained too.
    chain: list[Error] = []
    chained: bool = False
    # The host of the Ray task whose traceback this process is passing on.
    remote: str | None = None
    entry: torchrun.Entry = field(default_factory=torchrun.Entry)


class _Shape(Struct):
    """Lines that differ only in their numbers, as when each of a thousand ranks prints one error."""

    # False if the numbers matter, so that each such line is parsed.
    counts: bool
    count: int = 0
    error: Error | None = None
    match: Match | None = None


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
        self.ranks = RankMap()
        self._reports = Reports()
        # What ended the start before this one, if the job was started again and made progress.
        self._earlier: Reports | None = None
        self._shapes: dict[bytes, _Shape] = {}
        # The shape of the record that is being parsed, before and after it is counted.
        self._key: bytes | None = None
        self._shape: _Shape | None = None
        # The count of training steps in each of the job's files, and the latest few of this file.
        self._steps = [0]
        self._recent: dict[str, None] = {}
        self._origin, self._is_ranked = LineOrigin(), False
        self._reached: Layer | None = None
        self._position = 0
        self._stamp = Stamp()

    @property
    def is_training(self) -> bool:
        """True for a distributed or training job, whose output is of one run however long it pauses."""
        return not self.version and (self._is_ranked or any(self._steps))

    def is_over(self, line: OutputLine) -> bool:
        """True if this run has become ready or failed, and the line starts a new run."""
        begins = _BANNER.search(line.text, 0, 80) is not None
        return begins and (self.ready or self.failure() is not None)

    def begin_file(self, path: str, host: str | None = None) -> None:
        """The lines that follow are from another file of the same job."""
        self._close_all()
        self._writers, self._last, self._recent = {}, _Writer(), {}
        self._steps.append(0)
        self._origin = origin_in_path(path, host)

    def absorbs(self, record: str) -> bool:
        """Takes a record that needs no parsing. If this returns False, pass the record's lines to `take`."""
        self._key = None
        key = record[:MAX_LINE].encode(errors="replace").translate(None, _NUMERALS)
        shape = self._shapes.get(key)
        if shape and shape.count >= REPEATS:
            if shape.error or shape.match:
                self._count_repeat(shape, record)
            return True
        if self.ranks.read(record):
            self.gpu_work = True
            return True
        self._key = key
        return False

    def read(self, record: str) -> None:
        if self._sieve.passes(record) and not self.absorbs(record):
            for line in unpack(record):
                self.take(line)

    def take(self, line: OutputLine, stamp: Stamp | None = None) -> None:
        """Reads one line that the caller has already filtered and unpacked, with its time if known."""
        self._position += 1
        self._count_shape(line)
        self._stamp = stamp or self._stamp
        self.gpu_work |= line.level is not None
        text, writer = line.text.strip(), self._writer(line)
        if line.level in ("INFO", "DEBUG") and (self.ready or not _OPENS_TYPED.match(text)):
            # These levels are never read as errors, because they can quote a user's request.
            self._close(writer)
            self._note_progress(text)
        elif writer.entry.read(text):
            self._read_summary(writer, line, text)
        elif " in " in text and (found := _FRAME.search(text)):
            # Processes that share a stream can put a message and another's frame on one line.
            if found.start() > 20 and self._matcher.has_phrase(before := text[: found.start()]):
                self._read_message(writer, line, before)
            file, *number, function = filter(None, found.groups())
            self._add_frame(writer, Frame(file, int(number[0]) if number else 0, function))
            writer.indent = _indent(line)
        elif "Traceback (most recent" in text or text.startswith(_IGNORED):
            self._close(writer)
            writer.ignored |= text.startswith(_IGNORED)
            writer.announced |= self._matcher.has_phrase(text)
            writer.frames, writer.in_traceback = [], True
        elif not text or "above exception" in text[:60]:
            self._close(writer)
            writer.chained |= bool(text)
        elif not (writer.in_traceback and (_SOURCE.match(text) or _indent(line) > writer.indent)):
            self._note_progress(text)
            self._note_step(text)
            self._read_message(writer, line, text)

    def failure(self) -> Failure | None:
        """The root cause among the lines read so far."""
        return found[0] if (found := self.dated_failure()) else None

    def dated_failure(self) -> tuple[Failure, Stamp] | None:
        reports = self._reports.copy()
        for writer in self._writers.values():
            if writer.error:
                reports.add(self._match(writer.error))
        earlier = self._earlier.standing(self._steps) if self._earlier else []
        found = conclude(reports.standing(self._steps), earlier, self.ranks, self.version)
        return found and (found[0], found[1].stamp)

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
            self._close_all()
            self._reports.forget(self._survived)

    def _note_step(self, text: str) -> None:
        step = progress.step_in(text)
        if step is None or step in self._recent:
            return
        self._recent[step] = None
        if len(self._recent) > GONE_ON:
            del self._recent[next(iter(self._recent))]
        self._steps[-1] += 1
        self.gpu_work |= self._steps[-1] > 1
        if self._steps[-1] % GONE_ON == 0:
            self._close_all()
        if self._reports.has_restarted(self._steps):
            self._earlier, self._reports, self._shapes = self._reports, Reports(), {}

    def _count_shape(self, line: OutputLine) -> None:
        key, self._key, self._shape = self._key, None, None
        if key is None:
            return
        shape = self._shapes.get(key)
        if shape is None and len(self._shapes) < MAX_SHAPES:
            # A record of several lines may hold more than one message.
            whole = len(line.raw.encode(errors="replace").translate(None, _NUMERALS)) >= len(key) - 2
            repeats = whole and not (_NEVER_A_REPEAT.search(line.raw) or progress.step_in(line.raw))
            shape = self._shapes[key] = _Shape(repeats)
        if shape and shape.counts:
            shape.count, self._shape = shape.count + 1, shape

    def _count_repeat(self, shape: _Shape, record: str) -> None:
        if shape.error:
            shape.match, shape.error = self._match(shape.error), None
            self._close_all()
        if shape.match:
            if record.startswith("[rank") and not self._origin.host:
                origin = LineOrigin(tagged_rank(record))
            else:
                self.ranks.learn(origin := origin_of(record, self._origin))
            self._reports.repeat(shape.match, origin, len(self._steps) - 1, self._steps[-1])

    def _read_summary(self, writer: _Writer, line: OutputLine, text: str) -> None:
        """Takes a field of torchrun's summary. The exit code is the error, and the others say whose it is."""
        self.gpu_work, entry = True, writer.entry
        if text.startswith("exitcode"):
            self._close(writer)
            task = origin_of(line.raw, self._origin).task if line.writer else None
            origin = LineOrigin(entry.rank, entry.host, task, entry.local)
            writer.error = self._error(text, replace(line, time=entry.time or line.time), origin)
            writer.error.first_on_node, writer.entry = entry.is_root, torchrun.Entry()
        elif text.startswith("traceback") and "Signal" in text and writer.error:
            writer.error.texts.append(line.text)
        elif not text.startswith("error_file"):
            self._close(writer)

    def _error(self, text: str, line: OutputLine, origin: LineOrigin) -> Error:
        self.ranks.learn(origin)
        self._is_ranked |= not line.program and origin != LineOrigin(host=self._origin.host)
        error = Error(
            [text], line, False, (), self._reached, self._position, self._stamp, False, False, origin
        )
        error.part, error.steps = len(self._steps) - 1, self._steps[-1]
        return error

    def _survived(self, found: Match) -> bool:
        """True if the engine got past the error: any progress for a transient one, or ready if unknown."""
        if found.rule and found.role is not Role.ERROR:
            return found.rule.layer is Layer.TRANSIENT
        return self.ready and found.role in (Role.UNKNOWN, Role.ERROR) and not found.error.announced

    def _add_frame(self, writer: _Writer, frame: Frame) -> None:
        if writer.error and (task := _RAY_TASK.search(writer.error.texts[0])):
            # That was only a heading, so the traceback goes on, and the last heading has the host.
            writer.in_traceback, writer.remote, writer.error = bool(writer.error.frames), task[1], None
        self._close(writer)
        if not writer.in_traceback:
            writer.frames, writer.in_traceback = [], True
        self.gpu_work = self.gpu_work or bool(_GPU_WORK.search(frame.file))
        if not writer.frames:
            writer.uncaught = frame.function in _TOP_LEVEL
            writer.chain, writer.chained = writer.chain if writer.chained else [], False
        writer.frames.append(frame)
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
        origin = origin_of(line.raw, self._origin)
        if typed and writer.remote:
            origin, writer.remote = LineOrigin(host=writer.remote), None
        error = writer.error = self._error(text, line, origin)
        error.handled = (self.ready and line.level is not None) or any(
            _SERVING.search(one.file) for one in frames
        )
        error.typed, error.frames, error.announced = bool(typed), frames, writer.announced
        error.layer = progress.layer_of(frames, self._reached)
        error.warning = not (typed or frames) and bool(_WARNING.search(line.raw))
        error.ignored = bool(skipped)
        if frames and typed and not skipped:
            # An exception that led to an uncaught one is as fatal.
            writer.chain = [*writer.chain[-8:], error]
            for link in writer.chain if writer.uncaught else ():
                link.fatal = True
        if self._shape:
            self._shape.error = error

    def _continues(self, error: Error, line: OutputLine, phrase: bool) -> bool:
        near = self._position - error.position <= FOLLOWING and sum(map(len, error.texts)) < MAX_LINE
        if _SLURM.search(line.raw):
            return False
        if not line.prefixed:
            return near and (error.typed or not phrase)
        alike = line.level == error.line.level and bool(line.time) == bool(error.line.time)
        # A message that ends in a colon goes on with a list, an item a line.
        listed = error.texts[0].endswith(":") and len(line.text.split()) == 1
        return near and (listed or (alike and error.typed))

    def _match(self, error: Error) -> Match | None:
        found = self._matcher.match(error, self.version)
        harmless = found is not None and found.role is Role.HARMLESS
        self.gpu_work |= harmless and not error.line.program
        return None if harmless else found

    def _close(self, writer: _Writer) -> None:
        if writer.error:
            found = self._match(writer.error)
            self._reports.add(found)
            writer.announced |= bool(found and found.role is Role.WRAPPER and not found.error.typed)
            writer.error = None

    def _close_all(self) -> None:
        for writer in self._writers.values():
            self._close(writer)


def _indent(line: OutputLine) -> int:
    return len(line.text) - len(line.text.lstrip())
