"""The lifetime of tokens, and what a restore does to revoked keys and tokens."""

import json
from contextlib import closing

import pytest

from sentinel_aggregator.app import config_check
from sentinel_aggregator.app.cli import main
from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.store.database import Store
from sentinel_shared.secrets.text import hide_secrets

DAY = 86400


@pytest.fixture
def admin(tmp_path, capsys):
    def run(*words, state="old", status=0):
        (config := tmp_path / "settings.toml").write_text(f'state = "{state}"')
        assert main([*map(str, words), "--config", str(config)]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


@pytest.mark.parametrize(
    ("options", "days"),
    [((), 7), (("--rejoin",), 7), (("--role", "viewer"), 90), (("--expires", "24h"), 1)],
)
def test_a_token_expires_by_default(admin, options, days):
    token = json.loads(admin("tokens", "create", "--name", "one", "--json", *options))
    assert token["expires"] - token["created"] == pytest.approx(days * DAY)


def test_a_token_can_be_permanent_and_an_expired_one_can_be_made_again(admin):
    admin("tokens", "create", "--name", "one", "--expires", "0s")
    admin("tokens", "create", "--name", "one", "--expires", "never")
    assert [one["expires"] for one in json.loads(admin("tokens", "list", "--json"))] == [None]
    assert "already a token" in admin("tokens", "create", "--name", "one", status=2)


@pytest.fixture
def revoked_token(admin, tmp_path):
    """The token and the key `lost` were revoked after a backup."""
    admin("tokens", "create", "--role", "viewer", "--name", "wall")
    secret = admin("tokens", "create", "--role", "operator", "--name", "leaver").strip()
    for name in ("kept", "lost"):
        admin("keys", "importer", name)
    admin("backup", tmp_path / "backup")
    admin("tokens", "revoke", "leaver")
    admin("keys", "revoke", "lost")
    (tmp_path / "export").write_text(admin("export"))
    return secret


@pytest.mark.usefixtures("revoked_token")
def test_a_restore_names_the_keys_and_tokens_that_work(admin, tmp_path, caplog):
    imported = admin("import", tmp_path / "backup", state="new")
    with closing(Store(tmp_path / "backup/store.db")) as store:
        config_check.warn_of_restore(store)
    for text in (imported, caplog.text):
        assert "the keys of kept,lost, and the tokens leaver, wall" in text and "tokens revoke" in text


@pytest.mark.parametrize("replaced", ["old", "export"])
def test_a_restore_keeps_the_revocations_of_the_store_it_replaces(
    admin, tmp_path, revoked_token, replaced, caplog
):
    line = ("import", tmp_path / "backup", "--replaces", tmp_path / replaced, "--json")
    report = json.loads(admin(*line, state="new"))
    assert report["revoked"] == {"keys": ["lost"], "tokens": ["leaver"]}
    assert report["working"] == {"keys": ["kept"], "tokens": ["wall"]}
    with closing(Store(tmp_path / "new/store.db")) as store:
        assert not enrolment.find_token(store, revoked_token, 0) and not enrolment.keys_of(store, "lost")
        config_check.warn_of_restore(store)
    assert "works again" not in caplog.text


@pytest.mark.usefixtures("revoked_token")
def test_a_folder_with_no_store_is_not_taken_to_have_revoked_everything(admin, tmp_path):
    refusal = admin("import", tmp_path / "backup", "--replaces", tmp_path, state="new", status=2)
    assert "holds no key and no token" in refusal and not (tmp_path / "new").exists()


def test_a_login_token_is_masked_by_its_shape_and_its_revocation_names_no_nodes(admin):
    secret = admin("tokens", "create", "--role", "viewer", "--name", "wall").strip()
    assert hide_secrets(f"got {secret} back") == "got [secret] back"
    assert "Nodes" not in admin("tokens", "revoke", "wall")
