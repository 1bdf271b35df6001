import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentinel_shared.errors import Refusal
from sentinel_shared.hostlist import compress, expand


def test_slurm_lists():
    assert expand("gpu[08-10,12],login1 r[1-2]n[1-2]") == [
        "gpu08",
        "gpu09",
        "gpu10",
        "gpu12",
        "login1",
        "r1n1",
        "r1n2",
        "r2n1",
        "r2n2",
    ]
    assert compress(["gpu10", "gpu08", "gpu09", "gpu12", "login"]) == "gpu[08-10,12],login"


@given(st.sets(st.from_regex(r"[ab][a0-]{0,2}[0-9]{0,12}", fullmatch=True), max_size=20))
def test_a_compressed_list_expands_to_the_same_names(names):
    assert set(expand(compress(names))) == names


@pytest.mark.parametrize(
    "text", ["gpu[1-", "gpu[9-1]", "gpu[a]", "a;reboot", "-flag", "gpu[1-999999999]", "g" + "[1-9]" * 40]
)
def test_bad_and_enormous_lists_are_refused(text):
    with pytest.raises(Refusal):
        expand(text)
