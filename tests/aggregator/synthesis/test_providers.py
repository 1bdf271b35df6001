"""Providers by import path, the settings, and the whole path through the real process and the command."""

import json
import sys
import textwrap

import pytest

from sentinel_aggregator.app import settings
from sentinel_aggregator.config.model import Model
from sentinel_aggregator.synthesis import service
from sentinel_client.cli import main
from sentinel_shared.errors import Refusal
from sentinel_shared.synthesis import Breach, SynthesisResult
from sentinel_simulator.standin.processes import Aggregator
from support import logs
from support.receivers import Receiver, answer, saying
from support.reporting import OFF_BUS, UNKNOWN, eventually, send_live

ENDPOINT = 'url = "http://127.0.0.1:1/v1"\nname = "m"\n'


@pytest.fixture
def provide(bench, tmp_path, monkeypatch):
    """Writes a site's own module, and names its `make` as the provider."""

    def write(source, **chosen):
        (tmp_path / "site_model.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(tmp_path)
        return bench.start(url=None, provider="site_model:make", **chosen)

    yield write
    sys.modules.pop("site_model", None)


def test_a_langchain_chat_model_is_named_by_its_own_import_path(bench):
    path = "langchain_core.language_models:FakeListChatModel"
    call = bench.start(url=None, name="", provider=path, options={"responses": [json.dumps(answer())]}).ask(
        UNKNOWN
    )
    assert (call.result, call.model, call.estimated) == (SynthesisResult.PROPOSED, path, True)


def test_a_langchain_model_gets_both_messages_and_its_counts_and_its_stop_are_read(provide):
    source = """
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult

        class make(BaseChatModel):
            _llm_type = "echo"

            def _generate(self, messages, stop=None):
                message = AIMessage(
                    [{"type": "text", "text": f"{one.type}:{one.content}"} for one in messages],
                    usage_metadata={"input_tokens": 7, "output_tokens": 3, "total_tokens": 10},
                    response_metadata={"stop_reason": "max_tokens"},
                )
                return ChatResult(generations=[ChatGeneration(message=message)])
    """
    call = provide(source).ask(UNKNOWN)
    assert call.reply == f"system:{call.prompt.system}human:{call.prompt.user}"
    assert (call.breaches, call.prompt_tokens, call.answer_tokens) == ((Breach.CUT_OFF,), 7, 3)


@pytest.mark.parametrize(
    ("body", "result", "why"),
    [
        (f"return Reply({json.dumps(answer())!r})", SynthesisResult.PROPOSED, "proposes RESET_GPU"),
        ("return Reply('\\ud800')", SynthesisResult.REJECTED, "not the JSON"),
        ("return 'text'", SynthesisResult.FAILED, "not a Reply"),
        ("return Reply(None)", SynthesisResult.FAILED, "Expected `str`"),
        ("raise KeyError('region')", SynthesisResult.FAILED, "KeyError: 'region'"),
        ("time.sleep(5)", SynthesisResult.FAILED, "did not answer within"),
    ],
)
def test_a_sites_own_provider_is_one_method_and_is_not_trusted(provide, body, result, why):
    source = f"""
        import time
        from sentinel_aggregator.synthesis.provider import Reply

        class make:
            def complete(self, prompt):
                {body}
    """
    call = provide(source, timeout="0.1s" if "sleep" in body else "30s").ask(UNKNOWN)
    assert call.result is result and why in call.why


def test_a_request_has_the_fields_that_the_settings_choose(bench):
    bench.start(response_format="text", limit_field="max_completion_tokens", options={"temperature": 1}).ask(
        UNKNOWN
    )
    post = bench.server.posts[0]
    fields = {name: value for name, value in post.json.items() if name != "messages"}
    assert (post.path, fields) == (
        "/v1/chat/completions",
        {"model": "test", "temperature": 1, "max_completion_tokens": 700},
    )


def reasoning_model(post):
    if "temperature" not in post.json:
        return saying()(post)
    said = "Unsupported value: 'temperature' does not support 0 with this model."
    return 400, json.dumps({"error": {"message": said, "param": "temperature"}}).encode(), {}


@pytest.mark.parametrize(
    ("chosen", "sent"), [({}, [0, None, None]), ({"send_temperature": False}, [None, None])]
)
def test_a_model_that_refuses_a_temperature_is_asked_without_one(bench, chosen, sent):
    bench.start(**chosen).server.answer = reasoning_model
    assert bench.ask(UNKNOWN).result is SynthesisResult.PROPOSED
    assert bench.ask(OFF_BUS, node="gpu-02").answer
    assert [post.json.get("temperature") for post in bench.server.posts] == sent


def test_a_temperature_that_the_site_chose_is_not_dropped_in_silence(bench):
    bench.start(options={"temperature": 0.2}).server.answer = reasoning_model
    assert "'temperature' does not support" in bench.ask(UNKNOWN).why
    assert len(bench.server.posts) == 1


@pytest.mark.parametrize(
    ("chosen", "masks"),
    [
        ({"url": "https://models.example.org/v1"}, True),
        ({"url": "http://localhost.example.org/v1"}, True),
        ({"url": "https://models.example.org/v1", "mask": frozenset()}, False),
        ({"url": "http://[::1]:8000/v1"}, False),
        ({"url": "http://localhost:8000/v1"}, False),
    ],
)
def test_names_are_masked_unless_the_model_is_local_or_the_site_says_otherwise(chosen, masks):
    model = Model(name="m", **chosen)
    assert (model.masks("hosts"), model.masks("users")) == (masks, masks)


def test_a_provider_gets_no_host_or_user_name_by_default(provide):
    source = """
        from sentinel_aggregator.synthesis.provider import Reply

        class make:
            def complete(self, prompt):
                return Reply(prompt.user)
    """
    sent = provide(source).ask(logs.xid(999, body="/home/carol/run on gpu-01")).reply
    assert "/home/user-1/run on host-1" in sent and "gpu-01" not in sent


def test_a_local_model_is_not_reached_through_a_proxy(bench, monkeypatch):
    with Receiver() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        assert bench.start().ask(UNKNOWN).result is SynthesisResult.PROPOSED
        assert proxy.posts == []


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('name = "m"', "needs a `url` or a `provider`"),
        ('url = "http://127.0.0.1:1"', "`name` must say"),
        (ENDPOINT + 'provider = "a:b"', "not both"),
        (ENDPOINT + 'api_key = "x"', "unknown field `api_key`"),
        (ENDPOINT + 'options = {headers = {api_key = "x"}}', "looks like a secret"),
        ('url = "http://models.example.org"\nname = "m"\napi_key_file = "k"', "unencrypted"),
        (ENDPOINT + 'mask = ["racks"]', "racks"),
        (ENDPOINT + "daily_tokens = 100", "must allow one call"),
        ('provider = "no_such_module:make"', "cannot be made: ModuleNotFoundError"),
        ('provider = "builtins:dict"', "neither `complete` nor `invoke`"),
    ],
)
def test_bad_settings_are_refused_by_name(tmp_path, text, error):
    (tmp_path / "a.toml").write_text(f"[model]\n{text}")
    with pytest.raises(Refusal, match=error):
        service.check(settings.load(tmp_path / "a.toml").model)


@pytest.mark.system
def test_from_a_fault_to_the_terminal_and_a_hung_call_holds_up_nothing(server, tmp_path, capsys):
    server.answer = saying(summary="Its firmware\x1b[2J stopped.")
    text = f'[model]\nurl = "{server.url}"\nname = "test"\nsettle = "0s"\ntimeout = "1h"'
    with Aggregator(tmp_path, text) as aggregator:

        def sentinel(*arguments):
            status = main([*arguments, "--url", aggregator.url])
            printed = capsys.readouterr()
            assert "\x1b" not in printed.out
            return printed.err if status else printed.out

        send_live(aggregator, "gpu-01", UNKNOWN)
        eventually(lambda: aggregator.get("/incidents/1")["incident"]["proposals"])
        shown = sentinel("model", "show", "1")
        assert "The model proposes RESET_GPU" in shown and "Its firmware\\x1b[2J stopped. [model]" in shown
        assert "E1 Xid 999" in shown
        assert "900 + 100" in sentinel("model", "calls", "--incident", "1")
        assert "  | E2 (" in sentinel("model", "audit", "1")
        audit = json.loads(sentinel("model", "audit", "1", "--json"))
        assert audit["prompt"]["user"] == server.posts[0].json["messages"][1]["content"]
        assert "there is no call 2" in sentinel("model", "audit", "2")

        server.answer = server.hang
        send_live(aggregator, "gpu-02", OFF_BUS)
        eventually(lambda: len(server.posts) == 2)
        send_live(aggregator, "gpu-03", OFF_BUS)
        assert "waits its turn" in sentinel("model", "show", "3")
    assert aggregator.process.returncode == 0
