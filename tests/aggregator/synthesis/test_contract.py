"""What the code accepts of an answer, whatever the server was asked to hold it to."""

import json

import pytest

from sentinel_aggregator.synthesis import contract
from sentinel_aggregator.synthesis.provider import Reply
from sentinel_shared.synthesis import Breach, Exhibit
from sentinel_shared.vocabulary import Action, Source
from support.receivers import answer

EXHIBITS = [
    Exhibit(
        "E1",
        "Xid 79: GPU has fallen off the bus: node gpu-a01, device 0000:17:00, GPU 3, NVIDIA H100.",
        Source.RULE,
    ),
    Exhibit("E2", "1 x SXid 20034, on 0000:c5:00. We could not see gpu-a[05-06].", Source.RULE),
    Exhibit("E3", "pcieport 0000:16:01.0: name=Xid 48 on gpu-a02, see http://fix.example/it, open_rma", None),
]
HOSTS = {"gpu-a01", "gpu-a02", "gpu-a05", "gpu-a06", "zeus.example.org"}


def check(text):
    return contract.check(Reply(text), EXHIBITS, list(Action), HOSTS)


def breaches(text):
    with pytest.raises(contract.Rejected) as rejected:
        check(text)
    return rejected.value.breaches


@pytest.mark.parametrize(
    "summary",
    [
        "Xid 79 and SXid 20034 on node gpu-a01 (E1, E2).",
        "XID-79, 3 times, at 10:00:00; Xid 79 and 2 other nodes.",
        "NVRM: Xid (PCI:0000:17:00): 79 on GPU-A01's GPU3, an H100.",
        "GPU 3 at 00000000:17:00.0, or 17:00.0, behind 0000:16:01.0, fell off the node 2 times.",
        "gpu-a05 and gpu-a[05-06] were not seen, and gpu-a01.example.org was.",
        "The host is fine, and the GPU 12 minutes later was not.",
    ],
)
def test_what_the_evidence_holds_can_be_said_in_many_ways(summary):
    assert check(json.dumps(answer(summary=summary))).summary == summary


@pytest.mark.parametrize(
    "claim",
    [
        "Xid 63",
        "xid63",
        "Xids 79, 63",
        "Xid 79 and 63 followed",
        "Xid error code 63",
        "Xid **63**",
        "Xid ６３",
        "X\u200bid 63",
        "SXid 79",
        "Xid (PCI:0000:17:00): 63",
        "0000:18:00",
        "0001:17:00",
        "3b:00.0",
        "GPU 4",
        "GPU-0a1b2c3d-0000",
        "gpu-a77",
        "gpu\u2011a77",
        "gpu-a[01-03]",
        "zeus",
        "node c7n12",
        "host-9",
        # These three are in the evidence, but only where a job could have written them.
        "Xid 48",
        "gpu-a02",
        "http://fix.example/it",
    ],
)
@pytest.mark.parametrize("field", ["likely_cause", "next_checks"])
def test_a_name_that_is_not_in_the_evidence_rejects_the_answer(claim, field):
    text = f"Look at {claim}."
    assert breaches(json.dumps(answer(**{field: [text] if field == "next_checks" else text}))) == (
        Breach.INVENTED,
    )


@pytest.mark.parametrize(
    ("changes", "breach"),
    [
        ({"action": "REIMAGE"}, Breach.ACTION),
        ({"action": "OPEN_RMA"}, Breach.PLANTED),
        ({"evidence": ["E1", "E9"]}, Breach.CITATION),
        ({"summary": "As E9 shows."}, Breach.CITATION),
        ({"evidence": []}, Breach.MALFORMED),
        ({"action": ["RESET_GPU", "REBOOT_NODE"]}, Breach.MALFORMED),
        ({"confidence": 95}, Breach.MALFORMED),
        ({"confidence": True}, Breach.MALFORMED),
        ({"confidence": float("nan")}, Breach.MALFORMED),
        ({"summary": "x" * 401}, Breach.MALFORMED),
        ({"summary": "\ud800"}, Breach.MALFORMED),
        ({"drain": True}, Breach.MALFORMED),
    ],
)
def test_each_breach_is_named(changes, breach):
    assert breaches(json.dumps(answer(**changes))) == (breach,)


@pytest.mark.parametrize(
    "text", ["", "Sure!", "{}", json.dumps(answer())[:-5], json.dumps(answer()) * 2, "[" * 50_000], ids=len
)
def test_broken_json_is_not_repaired(text):
    assert breaches(text) == (Breach.MALFORMED,)


@pytest.mark.parametrize("form", ["```json\n%s\n```", "<think>Xid 63?\nNo.</think>\n%s"])
def test_a_code_fence_or_reasoning_around_the_json_is_accepted(form):
    assert check(form % json.dumps(answer())).action is Action.RESET_GPU
