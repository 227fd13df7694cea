import json
import random
import re
import string
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harnesstrace.redaction import PLACEHOLDER, Redactor, is_secret, key_formats
from harnesstrace.wire.jsontext import dumps
from tests.support import KEY

BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7"
SECRETS = {
    KEY: "openai-key",
    "sk-ant-api03-" + "aB3" * 12: "anthropic-key",
    "ghp_" + "aB3" * 12: "github-token",
    "AKIA" + "Q7" * 8: "aws-key",
    "AIza" + "aB3xy" * 7: "google-key",
    "xoxb-" + "12345-" * 3: "slack-token",
    "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxMjM0In0." + "aB3" * 6: "jwt",
    f"-----BEGIN PRIVATE KEY-----\n{BODY}\n{BODY}\nAb==\n-----END PRIVATE KEY-----": "private-key",
}
redact = Redactor()


@given(
    st.sampled_from(sorted(SECRETS)),
    st.sampled_from(["", "key: ", "é", "line\n", '"', "\t", "\x1b[1m"]),
    st.sampled_from(["", " and more", "\n", '"']),
    st.integers(0, 2),
)
def test_a_known_format_is_redacted_under_one_name_in_any_encoding(secret, before, after, encodings):
    text = before + secret + after
    for _ in range(encodings):
        text = dumps({"text": text})
    result = redact(text, b"key")
    assert secret[-12:] not in result and BODY not in result
    assert PLACEHOLDER.search(result).group() == redact(secret, b"key") != redact(secret, b"another key")
    assert PLACEHOLDER.search(result)[1] == SECRETS[secret] and redact(result, b"key") == result


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("postgres://app:hunter2!@db.internal/x", "hunter2"),
        ("https://app:p@ss@host/x", "ss@host"),
        ("curl -H 'Authorization: Bearer abc123def456ghi789'", "abc123"),
        ('{"db_password": "correct4horse"}', "correct4horse"),
        ("https://x.invalid/a?token=a1b2c3d4e5&page=2", "a1b2c3d4e5"),
        (f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY[:30]}", BODY[:20]),
    ],
)
def test_credentials_are_known_by_their_place_too(text, secret):
    assert secret not in redact(text, b"key")


@pytest.mark.parametrize(
    "text",
    [
        "a task-based-approach-to-everything-2024",
        "pip install sk-learn-contrib-something-long",
        "max_tokens=1000000000",
        "password = get_password2(user)",
        "http://host:8080/a@b",
        f"QUJD{'AKIA' + 'Q7' * 8}QUJD",
        "password: ${DB_PASSWORD}",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text, b"key") == text


VALUE = "Hq4Tz8Wm2Kd7Rb5Xn9Fc"
NAMED = r"""CONSUL_HTTP_TOKEN=@
export SMTP_PASS='@'
MAILGUN_KEY=@
RAILS_SECRET_KEY_BASE: @
ENV NPM_TOKEN @
PGPASSWORD=@ psql
spring.datasource.password=@
{"token": "@", "page": 2}
{'clientSecret': '@'}
{"name": "DB_PASSWORD", "value": "@"}
<add key="ApiKey" value="@" />
<db:password>@</db:password>
secret: Optional[str] = "@"
os.environ['STRIPE_KEY'] = '@'
os.getenv("API_KEY", "@")
connect(host="h", password="@")
authToken := `@`
:secret => "@",
passwd          = @
X-Api-Key: @
Authorization: Bot @
{"Authorization": "@"}
Cookie: sessionid=@
vault login --token @
["mysqldump", "--password", "@"]
mysql -u root -p@ shop
sshpass -p @ ssh host
docker login -u ann -p @
machine host login ann password @
curl --user ann:@ host
Server=h;Uid=ann;Pwd=@;Database=shop
DefaultEndpointsProtocol=https;AccountKey=@==;EndpointSuffix=x
host=h password=@ dbname=shop
https://host/a?sv=1&sig=@&se=2
https://@%host/repo.git
redis://:@%host:6379
ann:@%tcp(host)/shop
CREATE USER ann WITH PASSWORD '@'
CREATE USER ann IDENTIFIED BY '@'""".splitlines()


def encoded(text, times):
    for _ in range(times):
        text = dumps({"text": f"one line\n{text}\nanother"})
    return text


@pytest.mark.parametrize("form", [*NAMED, "- name: API_TOKEN\n    value: @"])
def test_a_named_secret_is_redacted_in_any_encoding(form):
    for times in range(3):
        text = encoded(form.replace("@", VALUE).replace("%", "@"), times)
        result = redact(text, b"key")
        assert VALUE[:8] not in result and VALUE[-8:] not in result and redact(result, b"key") == result
        assert not times or json.loads(result)["text"].count("another") == times


@pytest.mark.parametrize("password", ["PurpleMonkeyDishwasher", "pa$$w0rd&more", "swordfish", "p4ss(w)rd!x", "4711"])
@pytest.mark.parametrize("form", ["password={}", 'password = "{}"', "password: {}\n", "--password {}"])
def test_a_password_is_anything_that_a_person_chooses(password, form):
    assert redact(form.format(password), b"key").startswith(form.partition("{")[0] + "[redacted:")
    assert password[-4:] not in PLACEHOLDER.sub("", redact(form.format(password), b"key"))


HARMLESS = r"""max_tokens=4096, max_completion_tokens: 100000000
{"prompt_tokens": 12345678, "token_count": 12345678, "token": "the", "eos_token": "<|endoftext|>"}
{"nextPageToken": "Q2hVS0UzQnliM1J2Y3k4eE1q", "key": "a81bc81b-dead-4e5d-abff-90865d1e13b1"}
{"required": ["password", "username"], "password": {"type": "string"}, "secret": null}
def login(user: str, password: str, token: Optional[str] = None):
token = tokens[index]; secret = config.secret; api_key=api_key, password=new_password)
if password == expected and token != previous_token:
Enter your password: then press return
password_file=/run/secrets/db TOKEN_URL=https://host/oauth2/token
OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx
API_KEY=your-api-key-goes-here SECRET=<secret> TOKEN=$GITHUB_TOKEN PASSWORD={{ vault }} KEY=changeme
mysql://user:password@localhost and http://localhost:3000?to=ann@host.org and ssh://git@host/x
12 passed, 1 failed; pass: everything; design: finished; author: Annabelle Smith
PWD=/home/ann/work cache_key=9f86d081884c7d659a2feaa0c55ad015
The token expired. The secret ingredient is love. Use --password-stdin instead.""".splitlines()


@pytest.mark.parametrize("text", HARMLESS)
def test_samples_code_and_prose_are_no_secrets(text):
    assert redact(text, b"key") == text


def test_a_variable_is_a_secret_by_its_name_and_its_value():
    secret = ["DB_PASSWORD_PROD", "GH_PAT", "MAPS_KEY", "API_KEY_2", "SLACK_BOT_TOKEN"]
    other = ["SSH_AUTH_SOCK", "AUTH_USER", "TOKEN_FILE", "PUBLIC_KEY", "GPG_KEY", "PWD", "OLDPWD", "S3_KEY"]
    assert [name for name in secret + other if is_secret(name, VALUE)] == secret
    assert not is_secret("BOARD_KEY", "PLATFORM2") and not is_secret("POSTGRES_PASSWORD", "postgres")


def test_a_secret_that_was_named_once_is_known_alone():
    learnt = {}
    named = redact(f"password={VALUE}", b"key", learnt=learnt)
    assert redact(f"| ann | {VALUE} |", b"key", learnt=learnt) == f"| ann | {named.removeprefix('password=')} |"


@pytest.mark.parametrize(("kind", "prefix", "rest"), key_formats.vendor_formats())
def test_every_vendors_format_is_found(kind, prefix, rest):
    letters = random.Random(1).choices([each for each in string.hexdigits if each.upper() == each], k=120)
    key = prefix + re.match(rest.partition("(?!")[0], "".join(letters))[0]
    assert PLACEHOLDER.fullmatch(redact(key, b"key"))[1] == kind


PIECES = [
    "password",
    "token",
    "key",
    "secret",
    "=",
    ":",
    ": ",
    '"',
    "'",
    "\\",
    "\n",
    " ",
    ",",
    "@",
    "://",
    "-",
    "12345678",
]
PIECES += [
    VALUE,
    "-----BEGIN PRIVATE KEY-----",
    "\\r\\n",
    "sk-",
    "eyJ",
    "curl -u ",
    "mysql ",
    " login ",
    "value",
    "|",
    "[",
    "kind: Secret\n",
    "<",
    ">",
]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
data = st.recursive(
    texts | st.integers(10**7, 10**9) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts | st.just("password"), inner, max_size=3),
)


@given(st.dictionaries(texts, data, min_size=1, max_size=3))
def test_json_stays_json(value):
    assert isinstance(json.loads(Redactor([r"\d{8}", r'-"'])(json.dumps(value), b"key")), dict)


def test_a_number_that_is_a_password_becomes_a_string():
    inner = json.loads(redact(dumps({"body": dumps({"password": 12345678, "n": 1})}), b"key"))["body"]
    assert PLACEHOLDER.fullmatch(json.loads(inner)["password"]) and json.loads(inner)["n"] == 1


def test_no_text_makes_redaction_slow():
    """Backtracking on a quarter of a megabyte would take hours, and the child would be stopped."""
    program = """if True:
        import random, sys
        from harnesstrace.redaction import Redactor
        pieces, redact, choose = sys.argv[1:], Redactor(["+email", "+phone", "+card"]), random.Random(7).choices
        for _ in range(40):
            start, repeated = ("".join(choose(pieces, k=size)) for size in (2, 3))
            redact(start + repeated * (250_000 // len(repeated)), b"key")
        redact("-----BEGIN PRIVATE KEY-----" + r"\\\\r\\\\n" * 50_000, b"key")
    """
    assert subprocess.run([sys.executable, "-c", program, *PIECES], timeout=300).returncode == 0
