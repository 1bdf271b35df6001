import json

import pytest

from sentinel_agent.commands.cli import main


@pytest.fixture
def config(tmp_path):
    return tmp_path / "agent.toml"


def test_config_check_shows_what_is_in_force(config, capsys):
    config.write_text('node = "gpu-a01"\ngpus = 8\n[labels]\nrack = "r12"\n')
    assert main(["config", "check", "--json", "--config", str(config)]) == 0
    shown = json.loads(capsys.readouterr().out)["settings"]
    assert (shown["node"], shown["gpus"], shown["labels"], shown["poll"]) == (
        "gpu-a01",
        8,
        {"rack": "r12"},
        "10s",
    )


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('pol = "10s"', "pol"),
        ('poll = "10"', "span of time"),
        ('poll = "0s"', "more than 0s"),
        ('state = "here"', "absolute path"),
        ('node = "a b"', "node"),
        ('rules = "/no/such/folder"', "no such rule folder"),
        ("gpus = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(config, capsys, text, named):
    config.write_text(text)
    assert main(["config", "check", "--config", str(config)]) == 2
    assert named in capsys.readouterr().err


@pytest.mark.parametrize(("gate", "code"), [([], 3), (["--gate"], 0)])
def test_a_check_that_cannot_run_is_unknown_and_shuts_no_gate(config, capsys, gate, code):
    assert main(["check", *gate, "--config", str(config)]) == code
    assert capsys.readouterr().out.startswith("GPU UNKNOWN: the check itself failed")
