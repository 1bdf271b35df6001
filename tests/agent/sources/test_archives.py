import bz2
import gzip
import importlib
import lzma
import os
import random
import zipfile

import pytest

from sentinel_agent.sources import archives
from sentinel_shared import chunks
from sentinel_shared.errors import Refusal
from support.logs import LOAD, at, xid
from support.saved import encoded, reported, tar, write, zipped

LOST = [f"[    9.000000] {LOAD}", f"[  500.000000] {xid(79)}"]
NODES = [(f"gpu-0{number}/dmesg.txt", LOST) for number in (1, 2, 3)]
NOISE = random.Random(1).randbytes(150_000).hex()
COMPRESSORS = [gzip.compress, lzma.compress, bz2.compress, importlib.import_module(chunks.ZSTD).compress]


def actions(report):
    return [finding["action"] for finding in report["findings"]]


def statuses(report):
    return [one["status"] for one in report["inputs"]]


@pytest.mark.parametrize(
    "packed",
    [
        tar(*NODES),
        *(compress(tar(*NODES)) for compress in COMPRESSORS),
        zipped(*NODES, ("__MACOSX/gpu-01/._dmesg.txt", b"\0\5\x16\7")),
        tar(*[("dmesg.txt", LOST)] * 3),
        tar(NODES[0]) + tar(*NODES[1:]),
        zipped(("a.tgz", gzip.compress(tar(NODES[0], ("b.zip", zipped(*NODES[1:])))))),
        gzip.compress(zipped(*NODES)),
    ],
    ids="tar gz xz bz2 zst zip one-name concatenated nested gzipped-zip".split(),  # noqa: SIM905
)
def test_three_nodes_in_an_archive_stay_three_nodes(tmp_path, packed):
    report = reported(*write(tmp_path, {"logs": packed}))
    assert (actions(report), statuses(report)) == (["REBOOT_NODE"] * 3, ["read"] * 3)


def test_a_folder_reads_each_file_once_and_opens_no_pipe_or_loop(tmp_path):
    first, *_ = write(
        tmp_path, dict(NODES) | {"model.bin": random.Random(1).randbytes(9000), "lastlog": bytes(9000)}
    )
    (tmp_path / "link.txt").symlink_to(first)
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    report = reported(tmp_path, first)
    assert actions(report) == ["REBOOT_NODE"] * 3
    assert statuses(report) == ["read"] * 3 + ["unreadable"] * 4
    assert f"the hosts of {first}, " in report["text"]


@pytest.mark.parametrize("older", ["dmesg.0", "dmesg.1.gz", "dmesg-20260301.xz", "dmesg.old"])
def test_the_rotations_of_a_log_are_one_node(tmp_path, older):
    boot = ["[    0.000000] Linux version 6.8.0", f"[    8.000000] {LOAD}", f"[  300.000000] {xid(79)}"]
    write(tmp_path, {"dmesg": boot, older: LOST})
    (finding,) = reported(tmp_path)["findings"]
    assert (finding["action"], finding["occurrences"]) == ("RUN_DIAGNOSTICS", 2)


def test_numbered_files_with_no_logs_name_are_separate_nodes(tmp_path):
    write(tmp_path, {"node.1": LOST, "node.2": LOST, "dmesg.10.0.0.1": LOST, "dmesg.10.0.0.2": LOST})
    assert actions(reported(tmp_path)) == ["REBOOT_NODE"] * 4


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_compressed_file_that_is_cut_short_says_so(tmp_path, compress):
    report = reported(*write(tmp_path, {"log": compress(encoded(LOST)) + compress(NOISE.encode())[:-900]}))
    assert (actions(report), statuses(report)) == (["REBOOT_NODE"], ["partly-read"])


@pytest.mark.parametrize("pack", [tar, zipped])
@pytest.mark.parametrize("bad", [b"\x1f\x8b\x08" + b"x" * 99, b"\xfd7zXZ\0junk", b"%PDF-1.7", b"PK\3\4junk"])
def test_a_bad_member_costs_only_itself(tmp_path, pack, bad):
    report = reported(*write(tmp_path, {"logs": pack(NODES[0], ("bad", bad), NODES[1])}))
    assert (len(actions(report)), statuses(report)) == (2, ["read", "unreadable", "read"])
    assert "logs/bad: it is " in report["warnings"][0]


def test_a_damaged_header_or_checksum_costs_only_its_member(tmp_path):
    stored = zipped(*NODES, method=zipfile.ZIP_STORED)
    for packed in (tar(*NODES).replace(b"gpu-02", b"gpu-0X"), stored.replace(b"NVRM: Xid", b"NVRM: Xyz", 1)):
        report = reported(*write(tmp_path, {"logs": packed}))
        assert (len(actions(report)), report["complete"]) == (2, False)


@pytest.mark.parametrize("size", [1024, 1100, 1600])
def test_a_tar_that_ends_early_gives_what_it_holds_and_says_so(tmp_path, size):
    report = reported(*write(tmp_path, {"logs.tar": tar(*NODES)[:size]}))
    assert (actions(report), report["complete"]) == (["REBOOT_NODE"], False)


def test_each_limit_is_named_and_what_came_before_it_is_kept(tmp_path, monkeypatch):
    deep = tar(NODES[1])
    for _ in range(archives.MAX_NESTING):
        deep = tar(("inner.tar", deep))
    monkeypatch.setattr(archives, "FREE_BYTES", 1 << 20)
    monkeypatch.setattr(archives, "MAX_FILES", 8)
    for rest, limit in (
        ([("deep.tar", deep)], "inside 4 others"),
        ([("bomb", bz2.compress(b"a line\n" * 700_000))], "200 times its size"),
        ([(f"empty{number}", b"") for number in range(9)], "more than 8 files"),
    ):
        report = reported(*write(tmp_path, {"logs.zip": zipped(NODES[0], *rest)}))
        assert (actions(report), report["complete"]) == (["REBOOT_NODE"], False)
        assert limit in report["warnings"][-1]


def test_a_name_that_is_not_utf8_is_escaped(tmp_path):
    report = reported(*write(tmp_path, {"logs.tar": tar(("caf\udce9/dmesg", LOST))}))
    assert report["findings"][0]["log"].endswith("caf\\udce9/dmesg")


def test_an_office_document_is_refused(tmp_path):
    with pytest.raises(Refusal, match="office document"):
        reported(*write(tmp_path, {"log.xlsx": zipped(("[Content_Types].xml", b"<Types/>"))}))


@pytest.mark.parametrize("first", ["utf-16", "utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("second", ["utf-16", "utf-8"])
def test_utf16_is_read_with_or_without_its_mark_and_beside_utf8(tmp_path, first, second):
    one, other = (f"{at(0, xid(79), host)}\r\n" for host in ("gpu-01", "gpu-02"))
    report = reported(*write(tmp_path, {"log": one.encode(first) + other.encode(second)}))
    assert [finding["node"] for finding in report["findings"]] == ["gpu-01", "gpu-02"]
