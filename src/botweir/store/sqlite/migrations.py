"""The layout of a ledger file, as the steps that build it, and what earlier formats stored elsewhere.

A file's format is the number of steps that it has had. A released step never changes. Keep a new one
instant on any ledger: add tables, add columns with a default, and rename, but rewrite no history.
"""

_FORMAT_1 = """
CREATE TABLE marks (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- Settling writes one row here. Rows move on to `calls` and the rollups in bulk.
CREATE TABLE inbox (id, at, day_start, account, user, model, purpose, input, cached, output, cost,
    estimated, trimmed, excerpt, nickname, group_name, pledged, PRIMARY KEY (id)) WITHOUT ROWID;
CREATE TABLE calls (id, at, day_start, account, user, model, purpose, input, cached, output, cost,
    estimated, trimmed, excerpt);
CREATE INDEX calls_by_member ON calls (account, user, at);
CREATE INDEX calls_by_time ON calls (at);

-- See rollups.py. `detailed`: every call of the rollup is still in `calls`.
CREATE TABLE slots (slot INTEGER PRIMARY KEY, tier, first, last, detailed);
CREATE INDEX slots_by_tier ON slots (tier, slot, first, last);
-- The account '' stands for all accounts.
CREATE TABLE totals (slot, account, model, purpose,
    calls, input, cached, output, cost, estimated, trimmed, unpriced, last,
    PRIMARY KEY (slot, account, model, purpose)) WITHOUT ROWID;
CREATE TABLE accounts (slot, account,
    calls, input, cached, output, cost, estimated, trimmed, unpriced, last,
    PRIMARY KEY (slot, account)) WITHOUT ROWID;
CREATE TABLE members (slot, account, user, model,
    calls, input, cached, output, cost, estimated, trimmed, unpriced, last,
    PRIMARY KEY (slot, account, user, model)) WITHOUT ROWID;
CREATE INDEX members_by_user ON members (slot, user);

-- The user '' is the group itself.
CREATE TABLE names (account, user, name, at, PRIMARY KEY (account, user)) WITHOUT ROWID;
CREATE INDEX group_names ON names (account, name) WHERE user = '';
CREATE TABLE grants (meter PRIMARY KEY, start, until, amount) WITHOUT ROWID;
CREATE TABLE batches (id PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE cells (key PRIMARY KEY, value, expires) WITHOUT ROWID;
CREATE INDEX cells_by_expiry ON cells (expires);
CREATE TABLE notes (at, kind, rule, account, user, until, times, detail, folds);
CREATE INDEX notes_by_subject ON notes (account, user, kind, rule, at);
CREATE INDEX notes_by_time ON notes (folds, at);
CREATE TABLE note_counts (hour, kind, times, PRIMARY KEY (hour, kind)) WITHOUT ROWID;

-- In a standby ledger: the changes that the main one is owed.
CREATE TABLE spool (seq INTEGER PRIMARY KEY, at, changes);

-- In a node's copy of a shared ledger: recent entries, and the last one applied of each origin.
CREATE TABLE journal (origin, seq, at, changes, UNIQUE (origin, seq));
CREATE TABLE origins (origin PRIMARY KEY, seq) WITHOUT ROWID;
"""

_FORMAT_2 = """
ALTER TABLE marks RENAME TO facts;
ALTER TABLE cells RENAME TO key_values;
ALTER TABLE notes RENAME TO activity;
ALTER TABLE note_counts RENAME TO activity_counts;
DROP INDEX notes_by_subject;
DROP INDEX notes_by_time;
CREATE INDEX activity_by_subject ON activity (account, user, kind, rule, at);
CREATE INDEX activity_by_time ON activity (folds, at);
ALTER TABLE inbox RENAME COLUMN pledged TO checkpoint;
ALTER TABLE slots RENAME TO rollups;
ALTER TABLE rollups RENAME COLUMN slot TO rollup;
ALTER TABLE totals RENAME COLUMN slot TO rollup;
ALTER TABLE accounts RENAME COLUMN slot TO rollup;
ALTER TABLE members RENAME COLUMN slot TO rollup;

-- A key cannot gain a column without a rewrite, so its last column lists several names: see rollups.py.
ALTER TABLE totals RENAME COLUMN purpose TO labels;
ALTER TABLE members RENAME COLUMN model TO labels;

ALTER TABLE inbox ADD COLUMN plugin DEFAULT '';
ALTER TABLE calls ADD COLUMN plugin DEFAULT '';
ALTER TABLE inbox ADD COLUMN inferred DEFAULT 0;
ALTER TABLE calls ADD COLUMN inferred DEFAULT 0;
ALTER TABLE totals ADD COLUMN inferred DEFAULT 0;
ALTER TABLE accounts ADD COLUMN inferred DEFAULT 0;
ALTER TABLE members ADD COLUMN inferred DEFAULT 0;

ALTER TABLE inbox ADD COLUMN seller DEFAULT '';
ALTER TABLE calls ADD COLUMN seller DEFAULT '';
ALTER TABLE inbox ADD COLUMN price DEFAULT '';
ALTER TABLE calls ADD COLUMN price DEFAULT '';
ALTER TABLE inbox ADD COLUMN tariff DEFAULT '';
ALTER TABLE calls ADD COLUMN tariff DEFAULT '';
ALTER TABLE inbox ADD COLUMN extras DEFAULT '';
ALTER TABLE calls ADD COLUMN extras DEFAULT '';
ALTER TABLE totals ADD COLUMN guessed DEFAULT 0;
ALTER TABLE accounts ADD COLUMN guessed DEFAULT 0;
ALTER TABLE members ADD COLUMN guessed DEFAULT 0;
-- See budget/lots.py. They are kept for as long as members' totals are.
CREATE TABLE lots (at, day_start, account, user, model, purpose, plugin, seller, price, tariff, extras, band,
    only_in, calls, input, cached, output, cost, guessed, unpriced,
    PRIMARY KEY (at, day_start, account, user, model, purpose, plugin, seller, price, tariff, extras, band,
    only_in)) WITHOUT ROWID;

-- See prompts.py.
ALTER TABLE inbox ADD COLUMN prompt DEFAULT '';
CREATE TABLE prompts (rollup, account, kind, plugin, model, seller, input, cached, calls, last,
    PRIMARY KEY (rollup, account, kind, plugin, model, seller)) WITHOUT ROWID;

INSERT INTO grants SELECT substr(meter, 1, length(meter) - 1) || ',{"twin":' || column1 || '}]',
    start, until, amount FROM grants, (VALUES (1), (2), (3), (4), (5), (6), (7));

-- A bot that has been in use is not asked a new install's questions: see admin/api/welcome.py.
INSERT INTO key_values SELECT '"welcomed"', '"1"', 1 << 52
    WHERE EXISTS (SELECT 1 FROM rollups) OR EXISTS (SELECT 1 FROM inbox);
"""

# In format 1 a grant raised every budget that counts the same calls. So each of these twins gets a copy.
FORMAT_1_TWINS = range(8)

MIGRATIONS = [_FORMAT_1, _FORMAT_2]
FORMAT = len(MIGRATIONS)

_DETAIL = "id at day_start account user model purpose input cached output cost estimated trimmed excerpt"
_CALL = f"{_DETAIL} nickname group_name"
_SUMS = "calls input cached output cost estimated trimmed unpriced last"

# Format 1 stored changes as bare rows, in Redis, spools and journals. For each kind: its name and fields now.
FORMAT_1_CHANGES = {
    "settle": ("settle", _CALL),
    "pledge": ("checkpoint", _CALL),
    "unpledge": ("release", "id"),
    "past": ("past", _CALL),
    "book": ("book", "id changes"),
    "note": ("occurred", "at kind rule account user until times detail folds"),
    "entries": ("entries", "origin seq at changes"),
    "cells": ("key_values", "key value expires"),
    "marks": ("facts", "name value"),
    "slots": ("rollups", "rollup tier first last detailed"),
    "totals": ("totals", f"rollup account model labels {_SUMS}"),
    "accounts": ("accounts", f"rollup account {_SUMS}"),
    "members": ("members", f"rollup account user labels {_SUMS}"),
    "calls": ("calls", _DETAIL),
    "names": ("names", "account user name at"),
    "grants": ("grants", "meter start until amount"),
    "batches": ("batches", "id"),
    "notes": ("activity", "at kind rule account user until times detail folds"),
    "note_counts": ("activity_counts", "hour kind times"),
}


def checkpoint_column(version: int) -> str:
    return "pledged" if version == 1 else "checkpoint"
