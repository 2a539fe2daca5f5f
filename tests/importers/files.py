"""Made-up files, laid out as AstrBot and the old plugin keep them."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

OLD = "astrbot_plugin_token_limit"
CONFIG = f"{OLD}_config.json"

TABLE = """CREATE TABLE IF NOT EXISTS provider_stats (
    created_at DATETIME NOT NULL, updated_at DATETIME NOT NULL, id INTEGER PRIMARY KEY,
    agent_type VARCHAR NOT NULL, status VARCHAR NOT NULL, umo VARCHAR NOT NULL, conversation_id VARCHAR,
    provider_id VARCHAR NOT NULL, provider_model VARCHAR, token_input_other INTEGER NOT NULL,
    token_input_cached INTEGER NOT NULL, token_output INTEGER NOT NULL, start_time FLOAT NOT NULL,
    end_time FLOAT NOT NULL, time_to_first_token FLOAT NOT NULL)"""


def seconds(when):
    """`when` is seconds since the epoch, or a UTC time such as "2027-03-10 11:00"."""
    return datetime.fromisoformat(when).replace(tzinfo=UTC).timestamp() if isinstance(when, str) else when


def iso(when):
    return datetime.fromtimestamp(seconds(when), UTC).isoformat()


def add_runs(data, runs, took=0.0):
    """Add (time, session, tokens) rows to AstrBot's statistics. A number stands for that QQ group."""

    def row(when, session, tokens):
        ended = seconds(when)
        stamp = datetime.fromtimestamp(ended, UTC).replace(tzinfo=None).isoformat(" ", "microseconds")
        umo = session if ":" in str(session) else f"qq:GroupMessage:{session}"
        cached, output = tokens // 5, tokens // 10
        return stamp, stamp, umo, tokens - cached - output, cached, output, ended - took, ended

    data.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(data / "data_v4.db")) as db, db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute(TABLE)
        db.executemany(
            "INSERT INTO provider_stats VALUES (?, ?, NULL, 'internal', 'completed', ?, NULL, 'main', 'main',"
            " ?, ?, ?, ?, ?, 0)",
            (row(*run) for run in runs),
        )


def history(groups, synced):
    """`groups` maps each id to {hour: tokens}."""
    entries = {
        str(group): {"last_synced_at": iso(synced), "hours": {iso(hour): n for hour, n in hours.items()}}
        for group, hours in groups.items()
    }
    return {"version": 1, "groups": entries}


def members(group, user, calls, synced):
    dialogs = [{"created_at": iso(when), "tokens": tokens, "prompt": "hi"} for when, tokens in calls]
    entry = {"last_synced_at": iso(synced), "users": {str(user): {"nickname": "n", "dialogs": dialogs}}}
    return {"version": 1, "groups": {str(group): entry}}


def old_plugin(data, config=None, *, flat=False, **files):
    """`files` are named without `.json`. Bytes are written as they are."""
    own = data if flat else data / "plugin_data" / OLD
    paths = {own / f"{name}.json": content for name, content in files.items()}
    if config is not None:
        paths[(data if flat else data / "config") / CONFIG] = config
    for path, content in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        is_raw = isinstance(content, bytes)
        path.write_bytes(content if is_raw else json.dumps(content, ensure_ascii=False).encode())


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
