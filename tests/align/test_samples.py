"""What a tool returned, beside what a harness made of it."""

import base64
import csv
import dataclasses
import datetime
import enum
import html
import io
import json
import re
import textwrap

import pytest
import yaml

from harnesstrace.testing import Story

LOG = (
    "".join(f"{n:04} charge {n * 7919 % 100003} accepted by gateway {n % 7}\n" for n in range(300))
    + "VERDICT: two were declined"
)
ROWS = [
    {"id": f"A-{n}", "name": f'Zoë "{n}" <b>', "total": n * 10.5 - 20, "paid": n % 2 == 0, "note": None}
    for n in range(30)
]
ORDER = {"order": "A-1042", "approved": False, "balance": -250, "owner": "Ann Lee"}


def table(rows):
    return (
        "| "
        + " | ".join(rows[0])
        + " |\n|---|---|\n"
        + "\n".join("| " + " | ".join(str(v) for v in r.values()) + " |" for r in rows)
    )


def as_csv(rows):
    out = io.StringIO()
    writer = csv.DictWriter(out, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Parcel:
    ok: bool
    when: datetime.date
    c: Colour
    n: int


PARCEL = Parcel(False, datetime.date(2027, 1, 5), Colour.RED, 3)
CODE = "def f(x):\n    if x > 1:\n        return x - 1\n    return 0\n"
CHINESE = "订单已经发货，预计三天内送达。" * 40 + "最后一句不同。"
FAITHFUL = [
    (ORDER, yaml.dump(ORDER)),
    (ORDER, "order=A-1042 approved=False balance=-250 owner='Ann Lee'"),
    (ORDER, "Order A-1042 of Ann Lee was not approved and owes 250."),
    (ORDER, "Bestellung A-1042: abgelehnt, Saldo -250"),
    (ORDER, "<r><order>A-1042</order><approved>false</approved><balance>-250</balance><owner>Ann Lee</owner></r>"),
    (ORDER, "```json\n" + json.dumps(ORDER, indent=2) + "\n```"),
    (ORDER, json.dumps([{"type": "text", "text": json.dumps(ORDER)}])),
    (ORDER, html.escape(json.dumps(ORDER))),
    (ORDER, base64.b64encode(json.dumps(ORDER).encode()).decode()),
    (ORDER, "Order: A-1042\nApproved: No\nBalance: -$250.00\nOwner: Ann Lee"),
    (ORDER, "order: A-1042\nbalance: -2.50"),
    (ORDER, json.dumps({"order": "A-1042"})),
    (ORDER, json.dumps({"auftrag": "A-1042", "genehmigt": False, "saldo": -250, "inhaber": "Ann Lee"})),
    (ROWS, table(ROWS)),
    (ROWS, as_csv(ROWS)),
    (ROWS, yaml.dump(ROWS)),
    (ROWS, table(ROWS[::-1])),
    (ROWS, json.dumps(ROWS[::-1])),
    (ROWS, "\n".join(map(json.dumps, ROWS))),
    (ROWS, json.dumps({"columns": list(ROWS[0]), "rows": [list(r.values()) for r in ROWS]})),
    (ROWS, json.dumps({k: [r[k] for r in ROWS] for k in ROWS[0]})),
    (ROWS, json.dumps({r["id"]: r for r in ROWS})),
    (ROWS, json.dumps({"items": ROWS[:5], "total": 30, "next_page": 2})),
    (ROWS, json.dumps([*ROWS[:5], "... 25 more; pass offset=5"])),
    (ROWS, table(ROWS[:5]) + "\n(25 weitere Zeilen)"),
    (ROWS, json.dumps([{"id": r["id"]} for r in ROWS])),
    (ROWS, "30 rows found."),
    (
        ROWS,
        json.dumps(ROWS)[:400]
        + "\n[… 2,000 chars omitted …]\n".replace("2,000", str(len(json.dumps(ROWS)) - 800))
        + json.dumps(ROWS)[-400:],
    ),
    (PARCEL, repr(PARCEL)),
    (PARCEL, '{"ok": false, "when": "2027-01-05", "c": "RED", "n": 3}'),
    (PARCEL, '{"ok": false, "when": 1799107200, "c": 1, "n": 3}'),
    (LOG, LOG[:900] + "\n（以下省略）\n" + LOG[-900:]),
    (LOG, LOG[:900] + "\n[suite dans /tmp/x.log]"),
    (LOG, LOG[:900] + f"\n[{len(LOG) - 900} Zeichen fehlen, weiter mit Seite zwei]"),
    (LOG, textwrap.indent(LOG, "> ")),
    (LOG, textwrap.indent(LOG, "    ")),
    (LOG, json.dumps(LOG.splitlines())),
    (LOG, LOG.replace("\n", "\r\n")),
    (LOG, LOG.upper()),
    (LOG, "Two charges were declined."),
    (LOG, "Zwei Zahlungen abgelehnt."),
    (LOG, re.sub(r"(?m)^\d+ ", "", LOG)),
    (LOG, "\n".join(sorted(LOG.splitlines(), reverse=True))),
    (LOG, LOG.replace("\n", "<br>")),
    (LOG, LOG.replace("\n", " ")),
    (CODE, "".join(f"{n + 1:>4}→{line}" for n, line in enumerate(CODE.splitlines(True)))),
    (CODE, repr(CODE)),
    ("account 3 holds 3000 euros", "Konto 3 enthält 3.000 Euro"),
    ("account 3 holds 3000 euros", "account 3 holds 3,000 euros"),
    ("took 1200 ms to finish", "took 1.2 s to finish"),
    ("No results found.", "Keine Ergebnisse."),
    ("shipped", "versandt"),
    ("the order was shipped today", "Versandt"),
    (None, "(no output)"),
    (None, "Done"),
    (True, "True"),
    (True, "yes"),
    (3, "3.0"),
    (3, '{"result": 3}'),
    (1234567, "1,234,567"),
    (21.456, "21.5"),
    (0.25, "25%"),
    ([], "No results found."),
    ({}, "{}"),
    ([1, 2, 3], "1, 2, 3"),
    (["a", "b"], "- a\n- b"),
    ((1, 2), "(1, 2)"),
    ({1: "a"}, "{1: 'a'}"),
    ({"x": float("nan")}, '{"x": NaN}'),
    ({"t": "2027-01-05T09:30:00Z"}, '{"t": "5 Jan 2027, 09:30"}'),
    ({"user_id": 1}, '{"userId": 1}'),
    ({"a": 1, "b": None}, '{"a": 1}'),
    ({"mail": "ann@example.com"}, '{"mail": "a***@example.com"}'),
    ({"stdout": "hello world\n", "exit_code": 0}, "hello world"),
    (CHINESE, json.dumps(CHINESE)),
    ("Mail ann@example.com about the herons.", "Mail <EMAIL_ADDRESS> about the herons."),
    ("x", "Tool read returned: x"),
    ("1", "The tool returned 1."),
]
BROKEN = [
    (ORDER, json.dumps({**ORDER, "approved": True})),
    (ORDER, repr({**ORDER, "balance": 250})),
    (ORDER, yaml.dump({**ORDER, "approved": True})),
    (ORDER, yaml.dump({**ORDER, "balance": 250})),
    (ORDER, "Result: " + json.dumps({**ORDER, "owner": "Bob Ray"})),
    (ORDER, json.dumps({"result": json.dumps({**ORDER, "balance": 0})})),
    (ORDER, "{}"),
    (ORDER, "null"),
    (ORDER, ""),
    (ORDER, "[object Object]"),
    (ORDER, "<coroutine object f at 0x7f00>"),
    (ORDER, json.dumps(ORDER)[:30]),
    (ROWS, json.dumps(ROWS[:10])),
    (ROWS, json.dumps(ROWS)[:500]),
    (ROWS, json.dumps(ROWS, indent=2)[:500]),
    (ROWS, repr(ROWS)[-500:]),
    (ROWS, table(ROWS[:10])),
    (ROWS, table(ROWS)[:500]),
    (ROWS, json.dumps(ROWS + ROWS)),
    (ROWS, json.dumps(ROWS[0])),
    (ROWS, "[]"),
    (ROWS, json.dumps({"items": ROWS[:5], "truncated": False})),
    (ROWS, json.dumps([{**r, "total": abs(r["total"])} for r in ROWS])),
    ({"log": LOG, "n": 1}, json.dumps({"log": LOG[:500], "n": 1})),
    ({"error": "no access", "items": []}, '{"items": []}'),
    ({"ok": False, "id": 3}, '{"id": 3}'),
    ({"zip": "01234"}, '{"zip": 1234}'),
    ({"n": 0}, '{"n": null}'),
    ({"id": 12345678901234567890}, '{"id": 1.2345678901234567e+19}'),
    ({"p": 19.99}, '{"p": 19}'),
    (PARCEL, repr(dataclasses.replace(PARCEL, ok=True))),
    (LOG, LOG[-900:]),
    (LOG, LOG[:900] + LOG[-900:]),
    (LOG, LOG[3000:4000]),
    (LOG, json.dumps({"output": LOG[:900]})),
    (LOG, f"<result>{LOG[:900]}</result>"),
    (LOG, LOG.replace("two were declined", "all were accepted")),
    (LOG, LOG.replace("declined", "accepted")),
    (LOG, LOG.replace("7919", "7918")),
    (LOG, LOG.splitlines()[0]),
    (LOG, "None"),
    (LOG, "\n".join(LOG.splitlines()[::2])),
    (CHINESE, CHINESE[:100]),
    (CHINESE, json.dumps(CHINESE)[:303]),
    ("x" * 5000, "x" * 100),
    ("Zoë lives in Tromsø by the sea", "ZoÃ« lives in TromsÃ¸ by the sea"),
    ("Zoë lives in Tromsø by the sea", "Zo? lives in Troms? by the sea"),
    ("The payment was not approved.", "The payment was approved."),
    ("The payment was approved.", "The payment was not approved."),
    ("balance is -250 euros", "balance is 250 euros"),
    ("balance is 250 euros", "balance is -250 euros"),
    ("3 tests failed", "3 tests passed"),
    ("weather in Oslo: 12", "weather in Rome: 25"),
    ("from north to south", "from south to north"),
    ("stock is 17", "The weather is 25 degrees"),
    (False, "True"),
    (False, ""),
    (0, ""),
    (0, "None"),
    (False, "null"),
    (-5, "5"),
    (0, '{"status": 0, "result": 500}'),
    ([], '[{"id": 1}]'),
    ([1, 2, 3], "[1, 2, 4]"),
]
DOUBTFUL = [
    (ORDER, json.dumps({"weather": "sunny"})),
    (LOG, "\n".join(line[:20] for line in LOG.splitlines())),
    (LOG, LOG + LOG),
    (CODE, CODE.replace(">", "<")),
    (CODE, "\n".join(line.strip() for line in CODE.splitlines())),
    (None, "Refunded 500 euros"),
    ([1, 2, 3], "[3, 2, 1]"),
    ("safe", "not safe"),
]


def verdicts(result, shown):
    with Story() as story:
        story.call(result, shown)
        story.end()
    return {each.verdict for each in story.report().verdicts if each.layer == "harness"}


def short(value):
    return ascii(value)[:30]


@pytest.mark.parametrize(("result", "shown"), FAITHFUL, ids=short)
def test_another_form_or_language_never_fails(result, shown):
    assert "fail" not in verdicts(result, shown)


@pytest.mark.parametrize(("result", "shown"), BROKEN, ids=short)
def test_a_loss_or_a_change_fails(result, shown):
    assert "fail" in verdicts(result, shown)


@pytest.mark.parametrize(("result", "shown"), DOUBTFUL, ids=short)
def test_what_may_be_either_does_not_pass(result, shown):
    assert verdicts(result, shown) & {"fail", "unknown"}
