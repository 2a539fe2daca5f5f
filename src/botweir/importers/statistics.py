"""AstrBot's `ProviderStat` table: one row for each run of its agent. These calls block; use a thread."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ..budget.periods import DAY_MS, HOUR_MS
from ..store.sqlite.queries import in_one_row
from ..store.sqlite.schema import read_only
from .files import Damaged
from .sessions import GROUP_MESSAGE

Span = tuple[int, int]  # the first and the last instant

# Rows are booked by runs of this many ids. Batch ids name the run, so it must never change.
PAGE = 250
END_OF_TIME = 2**45

_TOKENS = ", ".join(
    f"max(0, min(CAST(coalesce(token_{column}, 0) AS INTEGER), 1000000000)) AS {name}"
    for column, name in (("input_other", "input"), ("input_cached", "cached"), ("output", "output"))
)
_RUNS = f"""(
    SELECT *, CASE WHEN started BETWEEN ended - {DAY_MS} AND ended THEN started ELSE ended END AS began
    FROM (
        SELECT id, created_at, coalesce(CAST(umo AS TEXT), '') AS session, {_TOKENS},
            coalesce(nullif(CAST(provider_model AS TEXT), ''), CAST(provider_id AS TEXT), '') AS model,
            CAST(start_time * 1000 AS INTEGER) AS started,
            CAST(round((julianday(created_at) - 2440587.5) * {DAY_MS}) AS INTEGER) AS ended
        FROM provider_stats
    )
)"""
# The table has no index on time. Comparing the text first spares most rows the date arithmetic.
_ENDED_WITHIN = "created_at >= date(?1 / 1000 - 86400, 'unixepoch') AND ended BETWEEN ?1 AND ?2"


class Mark(NamedTuple):
    """A row, by which to know the table again."""

    id: int
    ended: int


class Selection(NamedTuple):
    """The rows with these ids that ended within this time, but for those that touch a counted time."""

    ids: Span
    ended: Span
    counted: Sequence[Span]

    @property
    def source(self) -> str:
        first, last = self.ids
        return f"{_RUNS} WHERE id BETWEEN {first} AND {last} AND {_ENDED_WITHIN} AND input + cached + output"

    @property
    def is_new(self) -> str:
        if not self.counted:
            return "1"
        spans = ", ".join(f"({start}, {end})" for start, end in self.counted)
        return f"NOT EXISTS (SELECT 1 FROM (VALUES {spans}) WHERE ended >= column1 AND began <= column2)"


class Statistics:
    """Every method raises Damaged if the file cannot be read."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def exists(self) -> bool:
        """Old versions of AstrBot have no such table."""
        with self._open() as db:
            return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'provider_stats'").fetchone())

    def check(self) -> None:
        """Read every row, so that damage shows before anything is booked."""
        with self._open() as db:
            db.execute(
                f"SELECT max(session), max(model), max(input + cached + output), max(started) FROM {_RUNS}"
            )

    def ends(self, before: int) -> tuple[Mark, Mark] | None:
        """The first row and the last, of those that ended before this time."""
        with self._open() as db:
            sql = f"SELECT id, ended FROM {_RUNS} WHERE ended BETWEEN 0 AND ? - 1 ORDER BY id {{}} LIMIT 1"
            first, last = (db.execute(sql.format(way), (before,)).fetchone() for way in ("ASC", "DESC"))
            return (Mark(*first), Mark(*last)) if first and last else None

    def holds(self, mark: Mark) -> bool:
        with self._open() as db:
            return bool(db.execute(f"SELECT 1 FROM {_RUNS} WHERE id = ? AND ended = ?", mark).fetchone())

    def pages(self, selection: Selection) -> list[tuple[int, int, int]]:
        """Each page's number, its new rows and its counted ones; the newest page first."""
        columns = f"id / {PAGE} AS page, {selection.is_new} AS new"
        source = f"(SELECT {columns} FROM {selection.source}) GROUP BY page"
        with self._open() as db:
            pages = in_one_row(db, "page, sum(new), sum(NOT new)", source, selection.ended)
        return sorted(map(tuple, pages), reverse=True)

    def runs(self, selection: Selection, page: int) -> list[tuple[int, int, str, str, int, int, int]]:
        """The id, time, session, model and input, cached and output tokens of a page's new rows."""
        first, last = selection.ids
        ids = max(first, page * PAGE), min(last, (page + 1) * PAGE - 1)
        source = f"{selection._replace(ids=ids).source} AND {selection.is_new}"
        with self._open() as db:
            return list(
                in_one_row(db, "id, ended, session, model, input, cached, output", source, selection.ended)
            )

    def group_hours(self, within: Span) -> Iterator[tuple[str, int, int]]:
        """The tokens of each group session in each hour."""
        with self._open() as db:
            rows = db.execute(
                f"SELECT session, ended - ended % {HOUR_MS}, sum(input + cached + output) FROM {_RUNS}"
                f" WHERE {_ENDED_WITHIN} AND instr(session, '{GROUP_MESSAGE}') GROUP BY 1, 2",
                within,
            )
            for session, hour, tokens in rows:
                yield session.partition(GROUP_MESSAGE)[2], hour, tokens

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        # A read-only connection leaves two helper files behind it; any other folds a log into the file.
        has_log = self.path.with_name(f"{self.path.name}-wal").exists()
        try:
            with closing(read_only(self.path) if has_log else sqlite3.connect(self.path)) as db:
                db.text_factory = lambda data: data.decode(errors="replace")
                db.execute("PRAGMA query_only = ON")
                db.execute("PRAGMA busy_timeout = 5000")
                yield db
        except sqlite3.Error as error:
            raise Damaged(self.path, error) from None
