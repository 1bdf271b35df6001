import os
import subprocess
from contextlib import closing

import pytest

from sentinel_aggregator.app import config_check, settings
from sentinel_aggregator.app.cli import main
from sentinel_aggregator.app.service import open_store
from sentinel_aggregator.auth.enrolment import Key, add_keys
from sentinel_aggregator.fleet.inventory import read_inventory
from sentinel_shared.errors import Refusal
from sentinel_simulator.standin.processes import command

CLEAN = {"gpu1": {"rack": "r1"}, "gpu2": {"rack": "r1"}}


def read(tmp_path, text):
    (tmp_path / "inventory.csv").write_bytes(text.encode())
    return read_inventory(tmp_path / "inventory.csv")


@pytest.mark.parametrize(
    "text",
    [
        "node,rack\ngpu[1-2],r1\n",
        "\ufeffNode;Rack;\r\ngpu1;r1;\r\n;;\r\ngpu2 ; r1\r\n",
        'Our racks\n\nrack\tnode\nr1\t"gpu[1,2]"',
    ],
)
def test_an_inventory_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == CLEAN


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",r1", "line 3: it names no node"),
        ("gpu[3,4],r1", "quote a host list"),
        ('gpu2,"r1\ngpu3,r2', "line 3: a quote is not closed"),
        ('gpu2,"r1\ngpu3,r2"', "line 3: a quote is not closed"),
        ("gpu1,r2", "already has the rack r1"),
    ],
)
def test_a_bad_row_is_refused_with_its_cause(tmp_path, row, cause):
    with pytest.raises(Refusal, match=cause):
        read(tmp_path, f"node,rack\ngpu1,r1\n{row}\n")


def test_names_that_match_no_enrolled_node_are_counted_and_named(tmp_path, capsys, caplog):
    inventory = read(tmp_path, "node,rack\ngpu001-gpu016,r1\nG2,r1\ng3.example.org,r1\ng4,r1\n")
    (config := tmp_path / "settings.toml").write_text('state = "state"\ninventory = "inventory.csv"')
    with closing(open_store(settings.load(config))) as store:
        add_keys(store, [Key(name, name, "default", 0) for name in ("g2", "g3", "g4")])
        config_check.warn_of_inventory(store, inventory)
    assert main(["config", "check", "--config", str(config)]) == 0
    expected = [
        "No enrolled node matches 3 names in the inventory: G2,g3.example.org,gpu001-gpu016.",
        "The inventory has no row for 2 enrolled nodes: g[2-3].",
        "If the inventory's G2 is the node g2, write it as g2.",
        "If the inventory's g3.example.org is the node g3, write it as g3.",
    ]
    assert capsys.readouterr().out.splitlines()[1:] == caplog.messages == expected


def test_a_terminal_that_lacks_a_letter_gets_it_spelt_out(tmp_path):
    (tmp_path / "mine.yaml").write_text("about: Zoë\nsteps: [{at: 1m, do: expect, pages: 0}]\n")
    line = [command("sentinel-sim"), "run", tmp_path / "mine.yaml"]
    done = subprocess.run(line, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert (done.returncode, rb"Zo\xeb" in done.stdout) == (0, True)
