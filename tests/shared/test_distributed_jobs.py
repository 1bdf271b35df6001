"""Which error of a distributed job is the cause, and where it arose."""

import gzip
import random

import pytest

from sentinel_shared.failures import Retry
from sentinel_shared.workload.classifier import REPEATS
from sentinel_shared.workload.files import job_of
from sentinel_shared.workload.job import read_job
from support.jobs import PEER_LOST, cancelled, entry, joined, raised, steps, summary, timeout
from support.logs import BOOK
from support.outputs import ECC, KV, NEW, OOM, classify

LIMIT = cancelled(" DUE TO TIME LIMIT")
PORT = "gpu-1:102:9 [0] transport/net_ib.cc:93 NCCL WARN NET/IB : Got async event : port error"


def flat(parts):
    return [line for part in parts for line in ([part] if isinstance(part, str) else part)]


def failure(*parts):
    return classify(BOOK, flat(parts))


def place(*parts):
    found = failure(*parts)
    return found.rule, found.spread.rank, found.spread.host


def retries(host, peer):
    return (
        f"{host}:9:9 [0] NCCL WARN NET/IB : Got completion from peer {peer}<41> with error 12, vendor err 129"
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("error", "rule"), [(ECC, "job-saw-ecc-error"), (OOM, "cuda-out-of-memory"), (NEW, None)]
)
def test_a_ranks_own_error_is_the_cause_however_the_ranks_interleave(seed, error, rule):
    chance = random.Random(seed)
    writers = [
        raised(error, 5),
        *([timeout(rank)] for rank in (0, 1, 2)),
        *(raised(PEER_LOST, n) for n in (3, 4)),
    ]
    mixed = []
    while writers := [lines for lines in writers if lines]:
        mixed.append(chance.choice(writers).pop(0))
    ends = summary(entry("gpu-0", 0, -6)), summary(entry("gpu-2", 5, 1)), cancelled()
    found = failure(joined(6), mixed, *ends)
    assert (found.rule, found.spread.rank, found.spread.host) == (rule, 5, "gpu-2")
    assert {one.rule: one.ranks for one in found.spread.consequences} == {
        "nccl-watchdog-timeout": 3,
        "peer-lost": 2,
        "job-cancelled": 0,
    }


@pytest.mark.parametrize(
    ("told", "prefix", "rank"),
    [
        (joined(4), "[rank3]: ", 3),
        ([], "gpu-1: [rank3]: ", 3),
        (["srun: error: gpu-1: task 1: Exited with exit code 1"], "1: [default1]:[rank3]: ", 3),
        (
            ["[INFO] global_rank_mapping=defaultdict(<class 'list'>, {'gpu-0': [0, 1], 'gpu-1': [2, 3]})"],
            "[1,3]<stderr>:",
            3,
        ),
        (
            ["JobEnvironment(job_id=7, hostname=gpu-1, local_rank=1(2), node=1(2), global_rank=3(4))"],
            "[rank3]:",
            3,
        ),
        (summary(entry("gpu-1", 3, 1)), "", 3),
        (summary(entry("gpu-1", 3, 1)), "[2026-03-02 10:00:00 TP3] ", 3),
        ([], "gpu-1: ", None),
    ],
)
def test_each_launcher_tells_the_rank_and_its_host(told, prefix, rank):
    assert place([prefix + line for line in raised(ECC)], told) == ("job-saw-ecc-error", rank, "gpu-1")


def test_a_task_places_a_rank_whose_summary_says_localhost_and_a_folders_name_places_none(tmp_path):
    (folder := tmp_path / "lora-rank8").mkdir()
    ended = [f"1: {line}" for line in summary(entry("localhost", 2, -9))]
    lines = [*ended, "srun: error: gpu-1: task 1: Exited with exit code 1"]
    (folder / "slurm-7.out").write_text("\n".join(lines))
    assert read_job(BOOK, [str(folder)]).hosts == {2: "gpu-1"}


def test_a_host_with_and_without_its_domain_is_one_host():
    ended = "srun: error: gpu-1: task 1: Exited with exit code 1"
    assert place(raised(ECC), summary(entry("gpu-1.example.org", 3, 1)), ended)[1:] == (
        3,
        "gpu-1.example.org",
    )


def test_a_smaller_communicator_does_not_renumber_the_ranks():
    group = "gpu-0:100:9 [0] NCCL INFO comm 0x77 rank 1 nranks 2 cudaDev 0"
    assert place(group, joined(4, 1), group, raised(ECC, 1))[2] == "gpu-1"


def test_another_nodes_summary_does_not_place_a_rank():
    assert place(raised(ECC, 9), summary(entry("gpu-0", 0, -6))) == ("job-saw-ecc-error", 9, None)


def test_the_same_error_on_every_host_names_none():
    found = failure(joined(4), *(raised("ModuleNotFoundError: No module named 'x'", n) for n in range(4)))
    assert (found.spread.host, found.spread.ranks, found.spread.hosts) == (None, 4, 2)
    assert found.retry is Retry.NO


@pytest.mark.parametrize("world", [4, 4 * REPEATS])
def test_those_that_waited_are_not_named_and_the_silent_rank_is_a_suspect(world):
    waits = [timeout(rank) for rank in range(world) if rank != world - 2]
    spread = failure(joined(world), waits, summary(entry("gpu-0", 0, -6))).spread
    assert (spread.rank, spread.host, spread.ranks) == (None, None, world - 1)
    assert (spread.silent_ranks, spread.suspect_hosts) == ((world - 2,), (f"gpu-{world // 2 - 1}",))


def test_an_excerpt_of_a_few_timeouts_makes_no_suspects():
    assert not failure(joined(16), timeout(0), timeout(9)).spread.silent_ranks


def test_a_killed_rank_explains_the_others_unless_the_launcher_killed_it_later():
    lost = raised(PEER_LOST, 0)
    assert place(lost, summary(entry("gpu-0", 0, 1), entry("gpu-0", 1, -9))) == ("rank-killed", 1, "gpu-0")
    late = entry("gpu-0", 1, -9, "10:10:36")
    assert place(summary(entry("gpu-0", 0, 1), late)) == ("rank-exited", 0, "gpu-0")


def test_of_several_nodes_summaries_the_earliest_counts_and_a_tie_names_none():
    late, early = summary(entry("gpu-0", 0, 1, "10:10:09")), summary(entry("gpu-1", 2, 1))
    assert place(late, early) == ("rank-exited", 2, "gpu-1")
    assert place(summary(entry("gpu-0", 0, 1)), early) == ("rank-exited", None, None)


def test_one_complaint_about_a_peer_names_both_ends_and_many_single_it_out():
    spread = failure(retries("gpu-0", "gpu-7-ib0")).spread
    assert (spread.host, spread.suspect_hosts) == (None, ("gpu-7", "gpu-0"))
    assert place(*(retries(f"gpu-{n}", "gpu-7") for n in range(3)), retries("gpu-7", "gpu-0"))[2] == "gpu-7"
    assert place(*(retries(f"gpu-{n}", "fe80::1%ib0") for n in range(3)))[2] is None


@pytest.mark.parametrize(
    ("why", "rule", "retry"),
    [
        (" DUE TO TIME LIMIT", "time-limit", Retry.NO),
        (" DUE TO PREEMPTION", "job-preempted", Retry.YES),
        (" DUE TO NODE FAILURE", "node-failure", Retry.ELSEWHERE),
        ("", "job-cancelled", Retry.NO),
    ],
)
def test_the_schedulers_reason_stands_above_what_was_survived_and_what_followed(why, rule, retry):
    survived = [*raised("OSError: [Errno 28] No space left on device", top="upload"), PORT, *steps(30)]
    signalled = raised(
        "torch.distributed.elastic.multiprocessing.api.SignalException: Process 7 got signal: 15"
    )
    after = [*raised(PEER_LOST, 1), *signalled, "srun: error: gpu-1: task 1: Killed"]
    found = failure(survived, cancelled(why), after)
    assert (found.rule, found.retry, found.spread.host) == (rule, retry, None)


@pytest.mark.parametrize("after", [cancelled(), LIMIT, "srun: error: gpu-1: task 1: Killed", "Killed"])
def test_a_launchers_line_is_no_part_of_the_exception_above_it(after):
    assert failure(raised(NEW), after).message == NEW


def test_a_hang_that_lasted_to_the_time_limit_shows_both():
    found = failure(steps(5), PORT, LIMIT)
    assert (found.rule, found.spread.host) == ("job-saw-port-error", "gpu-1")
    assert [one.rule for one in found.spread.consequences] == ["time-limit"]


def test_buffered_steps_after_an_uncaught_error_do_not_hide_it():
    assert failure(raised(OOM, 1), steps(80), raised(PEER_LOST, 0)).rule == "cuda-out-of-memory"


@pytest.mark.parametrize(("end", "rule"), [(LIMIT, "time-limit"), (cancelled(), "job-cancelled")])
def test_a_script_that_failed_before_the_training_does_not_hide_how_the_job_ended(end, rule):
    assert failure(raised("ModuleNotFoundError: No module named 'x'"), steps(80), end).rule == rule
    assert failure(raised(OOM, 1), steps(80), raised(PEER_LOST, 0), end).rule == "cuda-out-of-memory"


def test_after_a_restart_that_made_progress_the_new_failure_counts():
    found = failure(raised(OOM, 1), summary(entry("gpu-0", 1, 1)), steps(40), LIMIT)
    assert (found.rule, found.spread.earlier) == ("time-limit", "GPU memory ran out")


@pytest.mark.parametrize(
    "lines",
    [
        [PORT, *steps(3)],
        [*raised(OOM, top="try_batch"), *steps(20)],
        [
            "[W socket.cpp:426] [c10d] The server socket has failed to bind (errno: 98 - Address already in use)."
        ],
        raised("OSError: [Errno 16] Device or resource busy: '.nfs00a1'", top="_run_finalizers"),
        ["--- Logging error ---", *raised("TypeError: not all arguments converted", top="emit")],
    ],
)
def test_what_the_job_went_on_after_is_no_failure(lines):
    assert failure(lines) is None


def test_a_bar_that_every_rank_redraws_is_no_progress():
    assert failure(PORT, *[" 4%|x| 17/387 [05:25<1:57:56, 19.13s/it]"] * 8).rule == "job-saw-port-error"


def test_an_exit_code_after_a_long_command_is_read_and_shown_without_its_secret():
    command = ["python", "--hf_token", "hf_" + "a1" * 17, *["--flag"] * 900]
    found = failure(
        f"[2026-03-02 10:00:00,1] [ERROR] [launch.py:324:sigkill_handler] {command} exits with return code = -9"
    )
    assert found.rule == "rank-killed" and found.evidence[0].endswith("return code = -9")
    assert "a1a1" not in repr(found)


def test_a_token_where_a_host_would_stand_is_no_host():
    assert "a1a1" not in repr(failure(f"hf_{'a1' * 17}: {ECC}"))


def test_a_secret_in_a_consequence_is_masked():
    found = failure(raised(ECC, 0), raised("OSError: cannot log in with HF_TOKEN=swordfish", 1))
    assert found.spread.consequences and "swordfish" not in repr(found)


@pytest.mark.parametrize(
    "lines",
    [
        [f"2026-03-02 10:00:00,123 serving.worker 41 ERROR    Failed to load model acme: {KV}"],
        [f"RuntimeError: Failed to launch model, detail: [address=0.0.0.0:41, pid=7] {KV[12:]}"],
        [f"INFO 03-02 10:00:00 runner.py:88] {KV}"],
        [f'{{"level":"error","msg":"the backend exited","error":"{KV}"}}'],
        [
            f'level=error msg="failed: Traceback (most recent call last):\\n  File \\"a.py\\", line 3, in f\\n{KV}"'
        ],
    ],
)
def test_an_engines_error_is_known_when_another_program_passes_it_on(lines):
    assert failure(lines).corrections[0].flags == {"--max-model-len": "28816"}


@pytest.mark.parametrize(
    "frame",
    [
        "File ~/env/worker.py:183, in Worker.load_model(self)",
        "/env/worker.py in load_model(self)",
        "File \x1b[0;32m~/env/worker.py:183\x1b[0m, in \x1b[0;36mWorker.load_model\x1b[0;34m(self)\x1b[0m",
    ],
)
def test_a_notebooks_traceback_gives_its_frames(frame):
    source = [*(f"    {number}     pass" for number in range(170, 183)), "--> 183     self.load()", ""]
    heading = [
        "-" * 75,
        "OutOfMemoryError              Traceback (most recent call last)",
        "Cell In[3], line 1",
    ]
    assert failure(heading, source, frame, source, OOM[6:]).failure_class == "oom_loading_weights"


def test_a_folder_of_ranks_is_one_job_and_a_bad_file_costs_only_itself(tmp_path):
    for rank, joining in enumerate(joined(4)):
        end = raised(NEW) if rank == 2 else [timeout(rank)]
        (tmp_path / f"rank_{rank}.log").write_text("\n".join([joining, *steps(30), *end]))
    (tmp_path / "cut.log.gz").write_bytes(
        gzip.compress(random.Random(1).randbytes(9000).hex().encode())[:4000]
    )
    (tmp_path / "train.py").write_text(ECC)
    report = read_job(BOOK, [str(tmp_path), str(tmp_path / "missing")])
    assert (report.failure.message, report.failure.spread.rank, report.failure.spread.host) == (
        NEW,
        2,
        "gpu-1",
    )
    assert report.hosts == {0: "gpu-0", 1: "gpu-0", 2: "gpu-1", 3: "gpu-1"} and report.world == 4
    assert len(report.problems) == 2 and not report.verdict.drain


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("run/rank_0.log", "run/rank_12.log", True),
        ("run/attempt_0/0/stderr.log", "run/attempt_0/7/stdout.log", True),
        ("601445_0_log.err", "601445_3_log.out", True),
        ("train-41.out", "train-41.err", True),
        ("bert-master-0.log", "bert-worker-1.log", True),
        ("slurm-41.out", "slurm-42.out", False),
        ("a/rank_0.log", "b/rank_0.log", False),
        ("41.out", "42.out", False),
        ("gpu-01/syslog", "gpu-02/syslog", False),
    ],
)
def test_names_tell_which_files_are_of_one_job(one, other, same):
    assert (job_of(one) == job_of(other)) is same


def test_ray_names_the_node_that_died_and_never_the_one_that_tells_of_it():
    died = (
        "(Trainer pid=40, ip=192.0.2.1) ERROR trainer.py:9 -- The actor died unexpectedly before finishing."
    )
    lost = (
        "2026-03-02 10:00:00,100\tWARNING worker.py:70 -- The node with node id: 5e and address: 192.0.2.7 and "
        "node name: gpu-7 has been marked dead because the detector has missed too many heartbeats from it."
    )
    assert place(died) == ("ray-worker-died", None, None)
    assert place(lost, died) == ("ray-node-lost", None, "gpu-7")
    assert failure(lost, steps(20)) is None


def test_a_rank_that_reached_the_barrier_is_not_named():
    waited = "RuntimeError: Rank 1 successfully reached monitoredBarrier, but received errors while waiting"
    assert place(joined(4), raised(waited, 1)) == ("peer-missed-barrier", None, None)
    assert place(joined(4), raised(waited, 1), raised(NEW, 3)) == (None, 3, "gpu-1")


def through_ray(kind, *hosts):
    """A task's exception as the driver prints it. It was raised on the last host."""
    lines = [
        "Traceback (most recent call last):",
        '  File "main.py", line 9, in <module>',
        "    ray.get(run)",
    ]
    for host in hosts:
        lines += [
            f"ray.exceptions.RayTaskError({kind}): \x1b[36mray::Worker.step()\x1b[39m (pid=7, ip={host}, actor_id=5e)",
            '  File "worker.py", line 5, in step',
            "    return work()",
        ]
    return lines


def test_an_exception_that_ray_passes_up_belongs_to_the_task_that_raised_it():
    passed = through_ray("RuntimeError", "192.0.2.1", "192.0.2.7")
    assert place(passed, ECC) == ("job-saw-ecc-error", None, "192.0.2.7")
    assert place(passed, NEW) == (None, None, "192.0.2.7")
    assert failure(passed, NEW).message == failure(raised(NEW, 0)).message
    died = "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task."
    passed = through_ray("ActorDiedError", "192.0.2.1")
    assert place(passed, died) == ("ray-worker-died", None, None)
    assert place(passed, died, "\tpid: 9", "\tip: 192.0.2.7") == ("ray-worker-died", None, "192.0.2.7")


def test_a_failed_cuda_call_in_nccl_outranks_the_rank_that_lost_its_proxy():
    own = "gpu-1:88:120 [0] init.cc:220 NCCL WARN Cuda failure 'initialization error'"
    lost = raised("torch.distributed.DistBackendError: NCCL error in: a.cpp:9, internal error", 0)
    last = "[rank0]: Last error:", "[rank0]: Socket recv failed while polling for opId=0x7f"
    assert place(joined(4), own, lost, last)[::2] == ("nccl-cuda-error", "gpu-1")


def test_a_launcher_names_the_node_that_it_lost_or_could_not_start_on():
    launch = "srun: error: Task launch for StepId=41.0 failed on node gpu-7: Job credential expired"
    found = failure(launch, cancelled())
    assert (found.rule, found.spread.host, found.spread.suspect_hosts) == (
        "task-launch-failed",
        None,
        ("gpu-7",),
    )
    daemons = "  HNP daemon   : [[41,0],0] on node gpu-0", "  Remote daemon: [[41,0],1] on node gpu-7"
    assert place(daemons) == ("mpi-node-lost", None, "gpu-7")


JAX_ENDS = (
    "F0302 10:00:00.751080   234 client.h:80] Terminating process because the JAX distributed service "
    "detected fatal errors. absl::Status: "
)


@pytest.mark.parametrize("label", ["", "0: "])
@pytest.mark.parametrize("form", ["{}", "/job:jax_worker/replica:0/task:{}"])
@pytest.mark.parametrize("dead", [(2,), (2, 3)])
def test_the_jax_tasks_that_died_are_named(label, form, dead):
    lines = [
        f"{JAX_ENDS}UNAVAILABLE: The following tasks are unhealthy (stopped sending heartbeats):",
        *map(form.format, dead),
        "The tasks have crashed. Check the task logs for an earlier error.",
    ]
    found = failure([label + line for line in lines])
    assert (found.rule, found.spread.suspect_ranks) == ("jax-task-lost", dead)


def test_a_jax_tasks_exception_is_the_cause_and_not_the_barrier_at_which_it_then_waits():
    barrier = [
        f"{JAX_ENDS}INTERNAL: Shutdown barrier has failed.",
        "Barrier result: 'DEADLINE_EXCEEDED: Barrier timed out. Id: Shutdown::156802::0.",
    ]
    own = ["Traceback (most recent call last):", '  File "train.py", line 8, in <module>', NEW]
    assert failure(barrier, own, barrier).message == NEW
    assert failure(barrier).rule == "jax-task-lost"
