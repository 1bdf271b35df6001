"""What is masked, what is left for diagnosis, and that masking leaves fingerprints and records valid."""

import base64
import json
import random
from importlib.resources import files

import msgspec
import pytest
import yaml

from sentinel_shared.failures import Layer
from sentinel_shared.launch.records import MAX_LINE, LaunchFailure
from sentinel_shared.repair import Stage, StepRecord
from sentinel_shared.secrets.records import masked
from sentinel_shared.secrets.text import hide_secrets

GENERATED = "q7Zx2Lm9Rt4Vb8Nc1Kd5"

# `@@` stands for the secret. The name gives these away, so any value is masked.
NAMED = [
    "Command '['vllm', 'serve', 'm', '--api-key', '@@']' returned non-zero exit status 1.",
    "Command '['vllm', 'serve', '--api-key', '@@', '@@', '--port', '80']' died",
    '["train", "--password", "@@", "--epochs", "3"]',
    "['train', '--hf-token=@@', '--epochs', '3']",
    "train --wandb-key @@ --epochs 3",
    "train --db_pass '@@' --epochs 3",
    "{'Authorization': '@@', 'Accept': 'json'}",
    "curl -H 'Authorization: Token @@' https://hub/x",
    "headers=[('X-Api-Key', '@@'), ('Accept', 'json')]",
    "Cookie: @@",
    "<server><user>me</user><password>@@</password></server>",
    "GET /next/user%3Dme%26password%3D@@ failed",
    "get(url, auth=('bob', '@@'), timeout=3)",
    'HTTPBasicAuth("bob", "@@")',
    "vllm serve m --api-key @@ @@ --port 80",
    "vllm serve m --api-key @@ @@ && echo done",
    "WANDB_KEY=@@ AZURE_STORAGE_KEY=@@ DB_PASS=@@ PGPASSWORD=@@ MYSQL_PWD=@@ GITHUB_PAT=@@ python x.py",
    "os.environ['OPENAI_KEY'] = '@@'",
    "Namespace(apiKey='@@', clientSecret=b'@@', lr=0.1)",
    "Server=db;Uid=me;Pwd=@@;Database=runs",
    "AccountName=a;AccountKey=@@;EndpointSuffix=core.windows.net",
    "host=db user=me password=@@ dbname=runs",
    "postgresql://@@@db:5432/runs",
    "me:@@@tcp(db:3306)/runs",
    "https://cdn/x?sv=2024&sig=@@&se=1",
    "curl -s -u me:@@ https://hub/x",
    "sshpass -p @@ ssh host",
    "['docker', 'login', '-u', 'me', '-p', '@@', 'nvcr.io']",
    "mysql -u me -p@@ runs",
    "ipmitool -H bmc -U admin -P @@ power cycle",
]
SHAPED = [
    "API key @@ is invalid",
    "Incorrect API key provided: @@. You can find it online",
    "the token '@@' has expired",
    "wandb login @@",
    "Client(key='@@', signature=@@)",
    "SECRET_KEY_BASE=@@",
    "sent Bearer @@ to it",
    "POST https://hooks.slack.com/services/@@ failed",
    "POST https://discord.com/api/webhooks/@@ failed",
    "403 for https://cdn/x?Expires=17&Policy=@@",
]
HARMLESS = [
    "NVRM: GPU at PCI:0000:91:00: GPU-1b2c3d4e-5f60-7182-93a4-b5c6d7e8f901",
    "NVRM: GPU Board Serial Number: 1652923068315",
    "key=GPU-1b2c3d4e-5f60-7182-93a4-b5c6d7e8f901",
    "revision='0e9e39f249a16976918f6564b8830bc894c89659', tokenizer='meta-llama/Llama-3.1-8B-Instruct'",
    "404 for https://huggingface.co/api/models/a/b?revision=0e9e39f249a16976918f6564b8830bc894c89659&full=1",
    "max_tokens=4096, max_num_batched_tokens=8192, eos_token='</s>', pad_token=[PAD], eos_token_id=128009",
    "vllm serve Qwen/Qwen2.5-72B --max-num-batched-tokens 8192 --tokenizer-mode auto",
    "KeyError: 'model.layers.0.self_attn.qkv_proj.weight'",
    "KeyError: 'HF_TOKEN'",
    'Missing key(s) in state_dict: "lm_head.weight". Unexpected key: model.layers.31.mlp.w2',
    "sorted(key=lambda one: one.id), key='bfloat16', key=Qwen2ForCausalLM, num_key_value_heads=8",
    "cache_key=9f86d081884c7d659a2feaa0c55ad015 NCCL_IB_PKEY=0x8001 PWD=/home/me/run1",
    "hf_token=None, api_key=None, use_auth_token=True, HF_HUB_DISABLE_IMPLICIT_TOKEN=1, token=''",
    "The API key provided is invalid. Set the API key OPENAI_API_KEY or pass --token-file /run/a1b2c3d4e5",
    "backward pass: CUDA error; signature: (self, input_ids); token 151643 is out of range; PASS: nccl",
    "Basic authentication failed on sk-gpu-cluster-rack-01 in hf_hub_download, task-0123456789abcdef",
    "docker://vllm@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
    "http://head:8000/v1 failed for me@example.org",
]


@pytest.mark.parametrize(
    ("form", "secret"),
    [(form, secret) for form in NAMED for secret in (GENERATED, "swordfish", "p4$$w0rd!")]
    + [(form, GENERATED) for form in SHAPED],
)
def test_a_secret_is_masked_and_the_rest_of_its_line_is_kept(form, secret):
    given, expected = (form.replace("@@", value) for value in (secret, "[secret]"))
    assert hide_secrets(given) == expected
    assert hide_secrets(expected) == expected
    # The model's prompt quotes each line as JSON.
    assert secret not in hide_secrets(json.dumps(given))


@pytest.mark.parametrize(
    "token",
    [
        *(prefix + GENERATED for prefix in ("hf_", "sk-", "sk-ant-api03-", "ghp_", "glpat-", "nvapi-")),
        *(prefix + GENERATED for prefix in ("xoxb-", "AIza", "ya29.", "gsk_", "whsec_", "nsj1.")),
        "AKIA" + GENERATED.upper()[:16],
        f"eyJ{GENERATED}.eyJ{GENERATED}.{GENERATED}",
    ],
)
def test_a_token_that_tells_its_kind_needs_no_name(token):
    assert hide_secrets(f"refused ({token}) twice.") == "refused ([secret]) twice."


def test_a_private_key_is_masked_whole_or_line_by_line():
    body = base64.b64encode(random.Random(1).randbytes(48)).decode()
    begin, end = (f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))
    assert hide_secrets(f"bad {begin}\n{body}\nAb==\n{end} given") == "bad [secret] given"
    assert hide_secrets(f"[rank0]: {body}") == "[rank0]: [secret]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DB_PASS=a,b;c&d)e f", "DB_PASS=[secret] f"),
        ("Pwd={a;b c};Uid=me", "Pwd=[secret];Uid=me"),
        ("{'Authorization': 'Token abc'}", "{'Authorization': '[secret]'}"),
        ("password='it\\'s long and was cut of", "password='[secret]"),
        ("Cookie: a=1; session=2 sent", "Cookie: [secret] sent"),
        ("s3://id:ab/cd+ef@bucket/x", "s3://[secret]@bucket/x"),
        ("caf\xe9 \udcff \u0130 password=abc", "caf\xe9 \udcff \u0130 password=[secret]"),
    ],
)
def test_punctuation_within_a_secret_does_not_end_it(text, expected):
    assert hide_secrets(text) == expected


@pytest.mark.parametrize("text", HARMLESS)
def test_what_diagnosis_needs_is_kept(text):
    assert hide_secrets(text) == text


def test_nothing_in_the_shipped_rules_is_taken_for_a_secret():
    for folder in ("catalog", "node", "workload", "fleet"):
        for path in (files("sentinel_rules") / folder).iterdir():
            content = yaml.load(path.read_text("utf-8"), yaml.CSafeLoader)
            assert masked(content) == content


def test_a_masked_record_keeps_within_the_limits_of_its_type():
    full = LaunchFailure("sk-0123456789abcdef", "x" * (MAX_LINE - 10) + " DB_PASS=a", Layer.LOAD)
    hidden = msgspec.json.decode(msgspec.json.encode(masked(full)), type=LaunchFailure)
    assert hidden.message.endswith("DB_PASS=[")


def test_a_site_command_stays_as_it_is_run_and_its_output_is_masked():
    deed = StepRecord(Stage.RESET, 0, "reset", command=("reset", "--token=abc"), output="sent token=abc")
    assert (masked(deed).command, masked(deed).output) == (deed.command, "sent token=[secret]")


def test_a_password_with_an_at_sign_and_a_slash_is_masked_to_its_end():
    assert hide_secrets("postgres://u:p@ss/w@db/x") == "postgres://[secret]@db/x"
