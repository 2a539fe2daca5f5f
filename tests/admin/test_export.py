import csv
import io
import json

import pytest

from botweir import Caller
from tests.support.weirs import spend

TABLES = ["groups", "budgets", "members", "calls", "history", "models", "purposes", "top_groups", "activity"]


async def export(admin, table, **query):
    reply = await admin.api.handle("GET", "export", {"table": table, "group_id": "1"} | query)
    assert reply.status == 200
    return reply


def rows(reply):
    assert reply.body.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(reply.body.decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize("table", TABLES)
async def test_every_table_comes_as_csv_and_as_indented_json(start, table):
    admin = await start(daily_token_limit=1000)
    await export(admin, table)
    assert [await spend(admin.weir), await spend(admin.weir)] == ["main", "spent"]
    as_csv, as_json = await export(admin, table), await export(admin, table, format="json")
    assert as_csv.filename == f"botweir-{table}-20270310-1200.csv"
    assert as_json.body.startswith(b"[\n  {\n")
    assert len(rows(as_csv)) == len(json.loads(as_json.body)) > 0


@pytest.mark.parametrize(
    ("nickname", "cell"),
    [
        ('阿花, "hi"\nthere', '阿花, "hi"\nthere'),
        ("=1+1", "'=1+1"),
        (" +SUM(A1)", "' +SUM(A1)"),
        ("@A1", "'@A1"),
        ("＝1", "'＝1"),
        ("007", "007\t"),
        ("1/2", "1/2\t"),
        ("12345", "12345"),
    ],
)
async def test_a_spreadsheet_keeps_text_as_text(start, nickname, cell):
    admin = await start(timezone="Asia/Shanghai", prices=[{"model": "main", "input": 1, "output": 1}])
    await spend(admin.weir, Caller(1, "144115218677563300", nickname=nickname))
    [row] = rows(await export(admin, "calls"))
    assert (row["nickname"], row["user_id"]) == (cell, "144115218677563300\t")
    assert (row["at"], row["cost"], row["used_tokens"]) == ("2027-03-10 20:00:00", "0.001", "1000")
    assert json.loads((await export(admin, "calls", format="json")).body)[0]["nickname"] == nickname


@pytest.mark.parametrize("table", TABLES)
async def test_a_file_with_no_rows_has_the_same_header(start, table):
    admin = await start(daily_token_limit=-1)
    empty = await export(admin, table, search="nothing")
    await admin.post("settings", set={"daily_token_limit": 1000})
    assert [await spend(admin.weir), await spend(admin.weir)] == ["main", "spent"]
    assert empty.body.splitlines()[0] == (await export(admin, table)).body.splitlines()[0]


async def test_a_file_has_the_rows_and_order_of_the_screen_and_no_limit_that_only_observes(start):
    admin = await start(daily_token_limit=5000, budgets=[{"scope": "group", "limit": 10, "observe": True}])
    for group, tokens in {"1": 5000, "22": 100, "23": 200, None: 1}.items():
        await spend(admin.weir, Caller(group, 7), tokens)
    assert await spend(admin.weir) == "spent"

    async def column(table, key, **query):
        return [row[key] for row in rows(await export(admin, table, **{"group_id": ""} | query))]

    assert await column("groups", "daily_token_limit", state="stopped") == ["5000"]
    assert await column("groups", "group_id", search="2", sort="id") == ["22", "23"]
    assert await column("groups", "group_id", search="2") == ["23", "22"]
    assert await column("activity", "observed", show="refusals") == ["False"]
    assert await column("budgets", "rule", show="shared") == []


async def test_a_split_history_has_a_column_for_each_part(start):
    prices = [{"model": "main", "input": 1, "output": 1}, {"model": "=dear", "input": 9, "output": 9}]
    admin = await start(prices=prices)
    for model in ("main", "=dear"):
        await spend(admin.weir, model=model)
    *_, idle, last = rows(await export(admin, "history", by="model", unit="cost"))
    assert list(last.items())[-2:] == [("cost: =dear", "0.009"), ("cost: main", "0.001")]
    assert idle["cost: main"] == "0"
