import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from sentinel_aggregator.web.access import cookie_name
from sentinel_simulator.standin.gpus import build
from sentinel_simulator.standin.host import Host
from sentinel_simulator.standin.slurm import Slurm

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("library"))


@pytest.fixture
def make_host(tmp_path, library):
    """A host with real journal files and eight stand-in GPUs, polled fifty times as fast as usual."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            Host(tmp_path / "host", library, **{"poll": "0.2s", **settings})
        )


@pytest.fixture
def host(make_host):
    return make_host()


@pytest.fixture
def slurm(request):
    return_to_service = getattr(request, "param", 2)
    with (
        tempfile.TemporaryDirectory() as folder,
        Slurm(Path(folder), ["gpu1", "gpu2"], return_to_service) as slurm,
    ):
        yield slurm


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "there is no chromium on PATH; run .ci/browser"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a page. A script error, a dialog, a breach of the content policy or an outside request fails."""
    troubles = []

    def open_page(site, address, logged_in=True, **options):
        context = stack.enter_context(browser.new_context(base_url=site.url, **options))
        page = context.new_page()
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "Content Security Policy" in said.text and troubles.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(site.url) or troubles.append(sent.url))
        if logged_in:
            context.add_cookies([{"name": cookie_name(site.url), "value": site.secret, "url": site.url}])
        page.goto(address)
        return page

    with ExitStack() as stack:
        yield open_page
    assert troubles == []
