import random
import re
import sqlite3
from contextlib import closing, nullcontext

import pytest

from streamgrade.store import free_space


@pytest.mark.parametrize(
    "setting", ["secure_delete = ON", "secure_delete = OFF", "auto_vacuum = 1", "page_size = 1024"]
)
def test_scrubbing_leaves_every_row_and_no_deleted_one(tmp_path, monkeypatch, setting):
    monkeypatch.setattr(free_space, "_SLICE_PAGES", 40)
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

        add(3000)
        for key in chance.sample(sorted(kept), 2200):
            db.execute("DELETE FROM t WHERE key = ?", (key,))
            del kept[key]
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
