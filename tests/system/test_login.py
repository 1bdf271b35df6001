"""Logging in by a link in a real Chromium, and with each host's token of a standby pair."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from sentinel_aggregator.web import login
from sentinel_client.cli import main
from sentinel_simulator.standin.pair import pair
from sentinel_simulator.standin.processes import ACTIVE, STANDING_BY
from support.served import served

pytestmark = pytest.mark.system


@pytest.mark.parametrize("first", ["about:blank", "{}/login"])
def test_a_link_logs_in_and_its_token_is_in_no_address_that_is_requested(tmp_path, first):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    with served(tmp_path) as site, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])
        page, requested = browser.new_page(), []
        page.on("request", lambda sent: requested.append(sent.url))
        page.goto(first.format(site.url))
        page.goto(login.link(site.url, site.secret), wait_until="commit")
        expect(page.get_by_role("button", name="Log out")).to_be_visible(timeout=20_000)
        assert page.url == f"{site.url}/" and site.secret not in "".join(requested)


def test_each_host_of_a_pair_has_its_own_token_that_both_accept(tmp_path, postgres):
    first, second = pair(tmp_path, postgres.database(), lease="2s")
    with first:
        second.start(STANDING_BY)
        try:
            assert first.token != second.token
            assert main(["fleet", "--url", first.url]) == 0
            assert main(["fleet", "--url", first.url, "--token-file", f"{second.state}/operator.token"]) == 0
            first.stop()
            second.wait_for(ACTIVE)
            assert main(["fleet", "--url", second.url]) == 0
        finally:
            second.stop()
