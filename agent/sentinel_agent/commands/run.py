"""`sentinel-agent run`."""

from argparse import Namespace
from contextlib import ExitStack

from sentinel_agent.base.settings import read_settings
from sentinel_agent.base.state_folder import StateFolder
from sentinel_agent.daemon.daemon import Daemon, say
from sentinel_agent.sources.clock import host_clock
from sentinel_shared.errors import Refusal
from sentinel_shared.terminal import explain


def run(arguments: Namespace) -> None:
    settings = read_settings(arguments.config)
    home = StateFolder(settings.state)
    with ExitStack() as stack:
        try:
            home.create()
            stack.enter_context(home.locked(patience=3))
        except PermissionError as error:
            raise Refusal(f"{explain(error)}; set `state` to a folder that this user may write") from None
        except OSError as error:
            # A disk that is full or has gone read-only is no reason to leave the GPUs unwatched.
            say(f"the state folder cannot be used: {explain(error)}")
        Daemon(settings, host_clock(settings.proc)).run()
