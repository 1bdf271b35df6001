"""Root's commands, the daemon's own user, and everyone else."""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from sentinel_agent.base.control_messages import PauseFor, Report
from sentinel_agent.daemon.control import ask
from sentinel_shared.errors import Refusal
from sentinel_simulator.standin.host import Host

pytestmark = [pytest.mark.system, pytest.mark.skipif(os.geteuid() != 0, reason="changing user takes root")]

NOBODY = 65534


@pytest.fixture
def host(library):
    # pytest's own folders shut other users out.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        with Host(Path(folder, "host"), library) as host:
            yield host


def test_what_root_writes_belongs_to_the_daemons_user(host):
    host.state.mkdir()
    os.chown(host.state, NOBODY, NOBODY)
    host.run("pause", "--for", "1m").check_returncode()
    files = {path.name: (path.stat().st_uid, path.stat().st_mode & 0o777) for path in host.state.iterdir()}
    private = dict.fromkeys(("agent.db", "agent.lock", "audit.log"), (NOBODY, 0o600))
    assert files == private | dict.fromkeys(("pause.json", "last-boot.json"), (NOBODY, 0o644))


def test_any_user_may_ask_for_the_status_but_not_change_anything(host):
    host.start()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), os.setuid, (NOBODY,)) as user:
        assert len(user.submit(ask, host.state, Report()).result().gpus) == 8
        with pytest.raises(Refusal, match="use sudo"):
            user.submit(ask, host.state, PauseFor(60, "nobody", "")).result()
    assert host.until().pause is None
