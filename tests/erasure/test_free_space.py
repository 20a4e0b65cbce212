import os
import random
import re
import sqlite3
from contextlib import closing, nullcontext
from itertools import product

import pytest

from streamgrade.store import free_space, page_format


@pytest.mark.parametrize(
    "setting", ["secure_delete = ON", "secure_delete = OFF", "auto_vacuum = 1", "page_size = 1024"]
)
def test_scrubbing_leaves_every_row_and_no_deleted_one(tmp_path, monkeypatch, setting):
    monkeypatch.setattr(free_space, "_SLICE_PAGES", 200)
    path, chance, kept = tmp_path / "x.db", random.Random(1), {}
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            f"PRAGMA {setting}; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE t (key TEXT UNIQUE, body TEXT)"
        )

        def add(count):
            for _ in range(count):
                key = f"<{chance.randrange(10**12):012}>"
                kept[key] = key * chance.choice([1, 9, 30, 70, 700])
                db.execute("INSERT INTO t VALUES (?, ?)", (key, kept[key]))

        def deleted_on_disk():
            files = b"".join(file.read_bytes() for file in tmp_path.iterdir())
            return {key.decode() for key in re.findall(rb"<\d{12}>", files)} - kept.keys()

        db.execute("BEGIN")
        add(3000)
        for key in chance.sample(sorted(kept), 2200):
            db.execute("DELETE FROM t WHERE key = ?", (key,))
            del kept[key]
        db.execute("COMMIT")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        # This is why secure_delete alone won't do.
        assert deleted_on_disk()

        # The writer goes on between slices, with pages in its cache from before they were cleaned.
        db.execute("PRAGMA secure_delete = ON")
        for has_moved in free_space.scrub(path, nullcontext):
            assert has_moved
            assert db.execute("SELECT count(body) FROM t").fetchall() == [(len(kept),)]
            add(3)

        assert not deleted_on_disk()
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert dict(db.execute("SELECT * FROM t")) == kept


@pytest.fixture
def churned(tmp_path):
    """A file with every kind of page, and deleted rows in its gaps and on its free pages."""
    path = tmp_path / "x.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            "PRAGMA secure_delete = OFF; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE t (key TEXT UNIQUE); BEGIN"
        )
        chance = random.Random(2)
        sizes = [*range(985, 1010), *range(4045, 4070), *chance.choices(range(4, 300), k=400), 9000]
        for size in chance.sample(sizes, len(sizes)):
            db.execute("INSERT INTO t VALUES (?)", (chance.randbytes(size),))
        db.executescript("DELETE FROM t WHERE rowid % 3 = 0")
    return path


def pages_of(path):
    data = path.read_bytes()
    return [data[start : start + 4096] for start in range(0, len(data), 4096)]


def test_every_page_that_sqlite_wrote_adds_up(churned):
    pages = list(filter(page_format.gaps, pages_of(churned)[1:]))
    assert {page[0] for page in pages} == {2, 5, 10, 13}
    assert all(map(page_format.adds_up, pages))


def test_no_flipped_bit_in_a_pages_header_makes_the_scrubber_zero_a_row(churned):
    page = next(p for p in pages_of(churned) if p[0] == 13 and len(page_format.gaps(p)) > 2)
    unused = {at for start, end in page_format.gaps(page) for at in range(start, end)}
    block = int.from_bytes(page[1:3])
    for at, bit in product([*range(8), *range(block, block + 4)], range(8)):
        damaged = page[:at] + bytes([page[at] ^ 1 << bit]) + page[at + 1 :]
        if (gaps := page_format.gaps(damaged)) and page_format.adds_up(damaged):
            assert all(unused.issuperset(range(*gap)) for gap in gaps)


@pytest.mark.parametrize("part", ["page", "list of free pages"])
def test_what_does_not_add_up_is_left_alone_and_reported(churned, part):
    pages = pages_of(churned)
    leaf = next(n for n, p in enumerate(pages) if p[0] == 13 and len(page_format.gaps(p)) > 2)
    # Either claims that the leaf's rows are free space.
    at, value = (leaf * 4096 + 5, b"\x0f\xff") if part == "page" else (32, (leaf + 1).to_bytes(4))
    with churned.open("r+b") as file:
        os.pwrite(file.fileno(), value, at)
    before = pages_of(churned)[leaf]
    with pytest.raises(free_space.DamagedFileError):
        list(free_space.scrub(churned, nullcontext))
    assert pages_of(churned)[leaf] == before


def test_nothing_is_written_without_the_write_lock_or_beside_a_wal(churned, monkeypatch):
    empty_wal, pwrite, refusals = free_space._empty_wal, os.pwrite, []
    with closing(sqlite3.connect(churned, isolation_level=None, timeout=0)) as other:

        def slip_in(db):
            monkeypatch.setattr(free_space, "_empty_wal", empty_wal)
            assert empty_wal(db)
            other.execute("INSERT INTO t VALUES ('early')")
            return True

        def write(*arguments):
            with pytest.raises(sqlite3.OperationalError, match="locked") as refused:
                other.execute("INSERT INTO t VALUES ('meanwhile')")
            refusals.append(refused)
            return pwrite(*arguments)

        monkeypatch.setattr(free_space, "_empty_wal", slip_in)
        monkeypatch.setattr(os, "pwrite", write)
        slices = free_space.scrub(churned, nullcontext)
        assert (next(slices), refusals) == (False, [])
        assert list(slices) == []
        assert refusals
        assert other.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
