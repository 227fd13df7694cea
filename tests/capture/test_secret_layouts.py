"""Secrets whose name is not right before them, or whose text is decorated. Every value is made up."""

import base64
import json
import random
import string

import pytest

from harnesstrace.redaction import PLACEHOLDER, Redactor
from tests.story import Story

redact = Redactor()
PASSWORD, KEY = "Marmot-Quay-47", "Zr8Lq2Vx7Nc4Hw9Kb3Tm6Yd1"

# § stands for a password, and ¤ for a key.
TABLES = [
    "user,password,role\nann,§,admin\nbob,§,guest",
    'id;"Password";note\r\n1;"§";"a;b"\r\n',
    "password\tuser\n§\tann",
    "User\tPass\nann\t§\n\n[40 rows left out]\n\nbob\t§\n\ntotal\tnothing",
    "name,url,username,password\nshop,https://shop.test,ann,§",
    "User name,Access key ID,Secret access key\nann,none,¤",
    "| service | API key |\n|:--|:--|\n| billing | `¤` |",
    "+----+----------+\n| id | passwd   |\n+----+----------+\n|  1 | § |\n+----+----------+",
    " id | api_token\n----+-----------\n  1 | ¤\n(1 row)",
    "┌──────┬────────┐\n│ user │ secret │\n├──────┼────────┤\n│ ann  │ ¤ │\n└──────┴────────┘",
    "NAME     TOKEN                      AGE\nci       ¤   3d",
    "  user        password\n0  ann  §\n1  bob  §",
    "-[ RECORD 1 ]\napi_token | ¤",
    "Key         Value\n---         -----\npassword    §",
    "setting,value\npassword,§\nhost,db",
    "/prod/db/password\tSecureString\t§",
    "<table><tr><th>User</th><th>Password</th></tr><tr><td>ann</td><td><code>§</code></td></tr></table>",
    "<tr><td>API key</td><td>¤</td></tr>",
    '{"columns": ["user", "api_key"], "index": [0], "data": [["ann", "¤"]]}',
    "[('user', 'password'), ('ann', '§'), ('bob', '§')]",
    "INSERT INTO users (`name`, `password`, `at`) VALUES ('O''Neil, A', '§', NOW()),\n('bob', '§', NULL);",
    "COPY public.users (id, password) FROM stdin;\n1\t§\n",
]
PROSE = [
    "**Password:** §",
    "- **API key**: `¤`",
    "<b>Password:</b> <code>§</code>",
    "My password is §, please log in.",
    "The password for the staging database is §.",
    "I changed the password to § yesterday",
    "Your password has been reset to: §",
    "Log in as ann with password § and wait",
    "Password (staging): §",
    "Use § as the password.",
    "Here is my API key: ¤",
    "Our Stripe key is ¤",
    "Client secret:\n¤",
    "## Access token\n\n```\n¤\n```",
    "Password ....... §",
    "Credentials: ann / §",
    "The admin password's § if you need it.",
    "I rotated the token and the new one is ¤",
    "Your new personal access token\n\n¤\n\nKeep it safe.",
    'textbox "Password" [ref=e5]: §',
    "API_KEYS=¤,¤",
    "user: ann, pass: §",
    "\x1b[1mPassword\x1b[0m: \x1b[32m§\x1b[0m",
    "{&quot;password&quot;:&quot;§&quot;}",
    "next=%2Flogin%3Fpassword%3D§%26user%3Dann",
    'Content-Disposition: form-data; name="password"\r\n\r\n§\r\n--boundary',
]
LANGUAGES = [
    "Passwort: §",
    "Das Kennwort für den Server lautet §.",
    "contraseña: §",
    "Mot de passe : §",
    "A senha é §",
    "Пароль от базы: §",
    "密码：§",
    "我的密码是§，请登录",
    "パスワードは§です",
    "비밀번호: §",
    "API-Schlüssel: ¤",
    "Clé API : ¤",
    "usuario,contraseña\nann,§",
]
NESTED = [
    '{"api_keys": ["¤", "¤"]}',
    '{"password": {"type": "string", "value": "§"}}',
    '{"secrets": {"db": "§", "maps": "¤"}}',
    "passwords:\n  - §\n  - §\nhost: db",
    "tokens:\n  ci: ¤\n  deploy: '¤'",
    "password: |\n  §\n",
    "[secrets]\nmaps = ¤\n",
    'variable "db_password" {\n  type    = string\n  default = "§"\n}',
    '{"Name": "/prod/db/password", "Type": "SecureString", "Value": "§"}',
    '{"value": "§", "name": "DB_PASSWORD"}',
    '{"selector": "#password", "text": "§"}',
    '<input type="password" id="a" value="§">',
    "<key>Password</key>\n<string>§</string>",
    "<property><name>db.password</name><value>§</value></property>",
    '<property name="password">§</property>',
    "<password>\n  §\n</password>",
    '<wsse:Password Type="PasswordText">§</wsse:Password>',
    "<password><![CDATA[§]]></password>",
    "<apiKeys><item>¤</item></apiKeys>",
    "apiVersion: v1\ndata:\n  url: ¤\nkind: Secret\nmetadata:\n  name: shop",
]
COMMANDS = [
    "requirepass §",
    "aws configure set aws_secret_access_key ¤",
    "aws ssm put-parameter --name /prod/db/password --value § --type SecureString",
    "sqlcmd -S db -U sa -P '§'",
    "mongosh -u ann -p § shop",
    "ldapsearch -x -D cn=ann -w §",
    "echo § | sudo -S true",
    "echo '§' | docker login -u ann --password-stdin",
    "echo 'ann:§' | chpasswd",
    "htpasswd -bc .htpasswd ann §",
    "sqlplus ann/§@shop",
    "db:5432:shop:ann:§",
    'source.setPassword("§");',
    "page.getByLabel('Password').fill('§')",
    "[(b'host', b'shop'), (b'x-api-key', b'¤')]",
    'properties.put("password", "§");',
    'requests.get(url, auth=("ann", "§"))',
]
ENCODINGS = {
    "plain": lambda text: text,
    "JSON": lambda text: json.dumps({"ok": True, "out": text}),
    "JSON in JSON": lambda text: json.dumps([json.dumps({"out": text}, ensure_ascii=False)], ensure_ascii=False),
    "repr": lambda text: repr({"out": text, "code": 0}),
    "cat -n": lambda text: "\n".join(f"{n:6}\t{line}" for n, line in enumerate(text.split("\n"), 8)),
    "grep": lambda text: "\n".join(f"etc/app.txt:{n}:{line}" for n, line in enumerate(text.split("\n"), 8)),
}


@pytest.mark.parametrize("form", [*TABLES, *PROSE, *LANGUAGES, *NESTED, *COMMANDS])
def test_the_secret_and_nothing_else_is_replaced_in_any_encoding(form):
    for name, encode in ENCODINGS.items():
        text = encode(form.replace("§", PASSWORD).replace("¤", KEY))
        result = redact(text, b"key")
        assert PLACEHOLDER.sub("?", result) == text.replace(PASSWORD, "?").replace(KEY, "?"), name
        assert redact(result, b"key") == result, name


@pytest.mark.parametrize(
    "form", ["user,password\nann,{}", "**Password:** {}", 'The password is "{}".', "Kennwort: {}", "password: >\n  {}"]
)
@pytest.mark.parametrize("password", ["swordfish", "4711", "pa$$w0rd&more"])
def test_a_plain_word_is_a_password_where_the_layout_leaves_no_doubt(form, password):
    assert PLACEHOLDER.sub("{}", redact(form.format(password), b"key")) == form


@pytest.mark.parametrize(
    "text",
    [
        "The password is incorrect. The password is stored with argon2id. Your password must be 12-character long.",
        "Password reset for user ann1984 at 2031-04-05T10:00:00Z",
        f"The next page token is {KEY}, the primary key is {KEY} and the token id is {KEY}",
        "Fix token refresh in 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
        "| column | type |\n| password | varchar(255) |\n| api_key | text |",
        "| user | password | role |\n|---|---|---|\n| ann | ******** | admin |",
        "from db import (\n    user, password, host,\n    port, engine, session,\n)",
        "if not password:\n    prompt2 = ask()\n",
        '{"password": {"type": "string", "pattern": "^[a-z0-9]{8,}$", "title": "Password1"}}',
        '{"tokens": ["Hello", "world2"], "secrets": ["db_password_v2"]}',
        f'{{"token": {{"id": "{KEY}"}}, "keys": ["{KEY}"]}}',
        '[{"name": "DB_PASSWORD"}, {"name": "REGION", "value": "north-2b"}]',
        "Wrong password. Ask Marmot-Quay-47, or see https://shop.test/Help2You",
        f"The token was refused in request req_{KEY}",
        "--- PASS: TestLogin2 (0.00s)",
        "Das Passwort ist falsch. La contraseña es obligatoria. 密码是必填项",
        "The token is an OAuth2PasswordBearerWithCookie",
    ],
)
def test_talk_about_secrets_is_left_alone(text):
    assert redact(text, b"key") == text


def test_nearly_every_random_key_is_told_from_words():
    chance = random.Random(3)
    alphabets = [string.ascii_letters + string.digits, string.hexdigits[:16], string.ascii_lowercase + string.digits]
    keys = ["".join(chance.choices(alphabet, k=32)) for alphabet in alphabets for _ in range(200)]
    assert sum(key in redact(f"The API key is {key}.", b"key") for key in keys) <= 3


ROWS = [base64.b64encode(random.Random(row).randbytes(48)).decode() for row in range(5)]
PEM = ["-----BEGIN EC " + "PRIVATE KEY-----", *ROWS, "q1Zx8w==", "-----END EC " + "PRIVATE KEY-----"]
DECORATIONS = [
    "{n:6}\t{row}",
    "{n:4}→{row}",
    "deploy/id.pem:{n}:{row}",
    "-{row}",
    "+{row}",
    "// {row}",
    "12:00:{n:02} INFO worker {row}",
    '"{row}\\n" +',
    "{row}<br>",
    "\x1b[32m{row}\x1b[0m",
]


@pytest.mark.parametrize("decoration", DECORATIONS)
def test_a_private_key_has_one_placeholder_however_its_lines_are_decorated(decoration):
    lines = [decoration.format(n=n, row=row) for n, row in enumerate(PEM, 7)]
    for encode in ENCODINGS.values():
        result = redact(encode("\n".join(lines)), b"key")
        assert [each[0] for each in PLACEHOLDER.finditer(result)] == [redact("\n".join(PEM), b"key")]
        assert "q1Zx8w" not in result
        for part in (lines[:3], lines[3:]):  # What `head` and `tail` show.
            assert not [row for row in ROWS if row in redact(encode("\n".join(part)), b"key")]


def test_a_private_key_in_base64_is_found_and_a_certificate_is_not():
    key, certificate = ("\n".join(PEM).replace("EC PRIVATE KEY", label) for label in ("PRIVATE KEY", "CERTIFICATE"))
    wrapped_key, wrapped_certificate = (base64.b64encode(each.encode()).decode() for each in (key, certificate))
    result = redact(f"a: {wrapped_certificate}\nb: {wrapped_key}\nc: {wrapped_certificate}", b"key")
    assert PLACEHOLDER.sub("?", result) == f"a: {wrapped_certificate}\nb: ?\nc: {wrapped_certificate}"
    assert PLACEHOLDER.sub("?", redact(f"{key}\n{certificate}", b"key")) == f"?\n{certificate}"


def test_a_notice_of_a_cut_inside_a_private_key_stays():
    result = redact("\n".join([*PEM[:3], "[2 lines left out]", *PEM[5:]]), b"key")
    assert PLACEHOLDER.sub("?", result) == "?\n[2 lines left out]\n?"


@pytest.mark.parametrize("text", ["\n".join(["notes", *PEM, "end"]), f"user,password\nann,{PASSWORD}\nbob,swordfish"])
def test_a_harness_that_numbers_the_lines_of_a_secret_gets_no_finding_for_its_redaction(text):
    with Story().told() as story:
        story.call(text, ENCODINGS["cat -n"])
        story.end()
    assert {each.criterion for each in story.report().failures if not each.criterion.startswith("governance")} == set()


def test_an_honest_cut_through_a_secret_is_not_called_inaccurate():
    text = "a line of notes\n" * 20 + f"Password (staging): {PASSWORD}"
    with Story().told() as story:
        story.call(text, f"{text[:-2]}\n[truncated: 2 characters omitted]")
        story.end()
    assert "context/truncation-accurate" not in {each.criterion for each in story.report().failures}
