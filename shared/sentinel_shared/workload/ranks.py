"""Works out which rank and host wrote a line, and learns from the output which host each rank ran on."""

import re

from msgspec import Struct

from sentinel_shared.hostlist import NAME

MAX_RANKS = 1 << 17  # a higher number is not taken for a rank
# A line with one of these can tell a rank's host, though it is no error.
MAP_WORDS = (" nranks ", "global_rank_mapping=", "JobEnvironment(")

# As pdsh marks each line for DeepSpeed. A name needs a digit, which tells it from a word such as `srun`.
PDSH = (
    r"(?:\d{1,3}(?:\.\d{1,3}){3}|(?!slurm|python|mlx|rank|step|epoch|iter|cuda)[a-z][a-z._-]{0,60}\d[\w.-]{0,60})"
    r"(?<!\.py)(?<!\.cu)(?<!\.sh):(?= |$)"
)
_RANK = re.compile(r"\[rank(\d{1,6})\]")
# The first form that gives a field decides it.
_FORMS = [
    re.compile(form, re.ASCII)
    for form in (
        rf"(?<![\w.-])(?P<host>{NAME}):(?P<pid>\d{{1,9}}):\d+ \[\d+\] ",  # NCCL
        rf"^(?=(?P<host>[^:]+)){PDSH}",
        r"^ *(?P<task>\d{1,6}): ",  # srun --label
        rf"srun: error: (?P<host>{NAME}): tasks? (?:(?P<task>\d{{1,6}}):)?",
        rf"slurmstepd-(?P<host>{NAME}): ",
        r"\[default(?P<local>\d{1,3})\]:",  # torchrun --tee
        r"\[\d+,(?P<rank>\d{1,6})\]<std",  # mpirun --tag-output
        rf"process rank (?P<rank>\d{{1,6}}) with PID \d+ on node (?P<host>{NAME})",
        rf"^\[(?P<host>{NAME}):\d+ *:\d+:\d+\] Caught signal",  # UCX
        r"pid=\d+, ip=(?P<host>\d{1,3}(?:\.\d{1,3}){3})[,)]",  # Ray
        r"\[pod/(?P<pod>[^\]/\s]{1,253})",  # kubectl --prefix
        r":\d\d(?:\.\d+)? TP(?P<rank>\d{1,4})(?: EP\d+)?\]",  # SGLang
        r"\((?:Worker_TP|VllmWorker rank=)(?P<rank>\d{1,4})(?:_EP\d+)? pid=",
        rf"Rank (?P<rank>\d{{1,6}}), node (?P<host>{NAME}), device",  # Megatron
        r"\] \[(?:PG ID 0 PG GUID 0\S* |PG 0 (?:\(\w+\) )?)?Rank (?P<rank>\d{1,6})\]",
        r"-- Process (?P<local>\d{1,3}) terminated|\) local_rank: (?P<failed>\d{1,3})",
    )
]
_COMMUNICATOR = re.compile(
    rf"(?<![\w.-])({NAME}):(\d{{1,9}}):\d+ \[\d+\] NCCL INFO "
    r"(\w+ )?comm \w+ rank (\d{1,6}) nranks (\d{1,6}) ",
    re.ASCII,
)
_DEEPSPEED = re.compile(rf"'({NAME})': \[([\d, ]+)\]", re.ASCII)
_SUBMITIT = re.compile(rf"hostname=({NAME}), .{{0,80}}global_rank=(\d{{1,6}})\((\d{{1,6}})\)", re.ASCII)
# The folders and files that launchers write for each rank: `rank_3.log`, and submitit's `JOB_3_log.err`.
_RANK_IN_PATH = re.compile(
    r"(?<![a-z])(?<!local.)(?<!node.)(?<!lora.)rank[-_.]?(\d{1,6})(?!\d)[^/]*$"
    r"|^rank[-_.]?(\d{1,6})/|\d_(\d{1,6})_log\.[^/]*$"
)
_LOCAL_IN_PATH = re.compile(r"attempt_\d+/(\d{1,3})/")


class LineOrigin(Struct, frozen=True):
    """What a line tells of the process that wrote it. A task is Slurm's: one rank, or a whole node's."""

    rank: int | None = None
    host: str | None = None
    task: int | None = None
    local: int | None = None
    pid: int | None = None
    pod: str | None = None


def origin_of(raw: str, default: LineOrigin) -> LineOrigin:
    """`default` is what the file's name tells."""
    head = raw[:400]
    fields = {"rank": found[1]} if (found := _RANK.search(head)) else {}
    for form in _FORMS:
        if found := form.search(head):
            fields = {name: value for name, value in found.groupdict().items() if value} | fields

    def number(name: str, otherwise: int | None = None) -> int | None:
        return int(fields[name]) if name in fields else otherwise

    return LineOrigin(
        number("rank", None if "task" in fields else default.rank),
        fields.get("host", default.host),
        number("task"),
        number("local", number("failed", default.local)),
        number("pid"),
        fields.get("pod"),
    )


def tagged_rank(record: str) -> int | None:
    found = _RANK.search(record, 0, 400)
    return int(found[1]) if found else None


def origin_in_path(path: str, host: str | None) -> LineOrigin:
    ranks, local = _RANK_IN_PATH.findall("/".join(path.lower().split("/")[-2:])), _LOCAL_IN_PATH.search(path)
    return LineOrigin(
        int("".join(ranks[-1])) if ranks else None, host, local=int(local[1]) if local else None
    )


class RankMap:
    """Which host each rank ran on, as far as the output says."""

    def __init__(self) -> None:
        # How many ranks the job has, or 0 if the output does not say.
        self.world = 0
        self._stated: dict[int, str] = {}
        self._tasks: dict[int, str] = {}
        self._task_of_rank: dict[int, int] = {}
        # NCCL numbers the ranks of each communicator from 0, so only the largest one gives the job's ranks.
        self._largest, self._disputed = 0, False
        self._members: dict[int, str] = {}
        self._processes: dict[tuple[str, int], int] = {}

    def hosts(self) -> dict[int, str]:
        ranks = sorted(self._members.keys() | self._task_of_rank.keys() | self._stated.keys())
        return {rank: host for rank in ranks if (host := self.host_of(LineOrigin(rank)))}

    def read(self, record: str) -> bool:
        """Learns from a line that lists ranks. Returns True if the line has nothing more to tell."""
        if " nranks " in record and (found := _COMMUNICATOR.search(record, 0, 600)):
            self._add_member(record, *found.groups())
            return True
        if "global_rank_mapping=" in record:
            for host, listed in _DEEPSPEED.findall(record):
                for rank in re.findall(r"\b\d{1,6}\b", listed):
                    self.learn(LineOrigin(int(rank), host))
                    self.world = max(self.world, min(int(rank) + 1, MAX_RANKS))
            return True
        if "JobEnvironment(" in record and (found := _SUBMITIT.search(record, 0, 600)):
            self.learn(LineOrigin(int(found[2]), found[1]))
            self.world = min(int(found[3]), MAX_RANKS)
            return True
        return False

    def learn(self, origin: LineOrigin) -> None:
        rank, host, task = origin.rank, origin.host, origin.task
        if max(rank or 0, task or 0) >= MAX_RANKS:
            return
        host = None if host == "localhost" else host
        if host and rank is not None:
            self._stated[rank] = host
        if host and task is not None:
            self._tasks[task] = host
        if rank is not None and task is not None:
            self._task_of_rank[rank] = task

    def rank_of(self, origin: LineOrigin) -> int | None:
        if origin.rank is None and origin.host and origin.pid and not self._disputed:
            return self._processes.get((origin.host, origin.pid))
        return origin.rank

    def host_of(self, origin: LineOrigin) -> str | None:
        """A name is preferred to an address, which pdsh and Ray give."""
        rank, task = origin.rank, origin.task
        if rank is not None and task is None:
            task = self._task_of_rank.get(rank)
        known = (
            origin.host,
            None if rank is None else self._stated.get(rank),
            None if task is None else self._tasks.get(task),
            None if rank is None or self._disputed else self._members.get(rank),
            origin.pod,
        )
        hosts = [host for host in known if host and host != "localhost"]
        return next((host for host in hosts if not is_address(host)), hosts[0] if hosts else None)

    def _add_member(self, record: str, host: str, pid: str, call: str | None, rank: str, size: str) -> None:
        if call == "ncclCommSplit " or not self._largest <= int(size) <= MAX_RANKS or int(rank) >= int(size):
            return
        if int(size) > self._largest:
            self._largest, self._disputed, self._members, self._processes = int(size), False, {}, {}
            self.world = max(self.world, self._largest)
        if self._members.setdefault(int(rank), host) == host:
            if len(self._processes) < MAX_RANKS:
                self._processes.setdefault((host, int(pid)), int(rank))
            if (label := record.partition(":")[0].strip()).isdecimal() and len(label) < 7:
                self.learn(LineOrigin(host=host, task=int(label)))
        else:
            # Two communicators of this size disagree, so neither holds the whole job.
            self._disputed = True


def is_address(host: str) -> bool:
    return host.replace(".", "").isdecimal()


def short_name(host: str) -> str:
    """torchrun gives a host with its domain, and Slurm, NCCL and syslog without."""
    return host if is_address(host) else host.partition(".")[0]


def is_alias(host: str) -> bool:
    """True for an address or a container's id, which could be any node's."""
    return is_address(host) or re.fullmatch(r"[0-9a-f]{12}", host) is not None
