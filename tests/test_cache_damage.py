"""A damaged cache changes no result, and a sound one is never thrown away."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from abisolve.facts.store.database import Database
from abisolve.model.errors import AccessError
from kit.wheels import addon


def flipped(data, bit):
    damaged = bytearray(data)
    damaged[bit // 8] ^= 1 << bit % 8
    return bytes(damaged)


@pytest.fixture
def warm(cores, lock, abisolve):
    """A cache with pages, facts, verdicts and a symbol index, and a check that it still gives the same lock."""
    cores.add(addon("2.0", "core_b"))
    lock("core==2.0", "-n", "--cache-dir=other")
    assert abisolve("index", "export", "published", "--cache-dir=other").code == 0
    for path in filter(Path.is_file, Path("published").rglob("*")):
        cores.pages[f"/{path}"] = path.read_bytes()
    options = "-n", "--no-symbol-index", f"--symbol-index={cores.root}/published"
    expected = lock("addon", *options).out
    assert "core==3.0" in expected

    def check():
        offline = lock("addon", *options, "--offline")
        assert offline.out == expected or "--offline forbids" in offline.err, offline.err
        assert lock("addon", *options).out == expected
        assert abisolve("cache", "info").code == abisolve("cache", "prune").code == 0

    return next(Path("cache").glob("*.sqlite")), check


@pytest.mark.parametrize(("column", "first_bytes"), [("value", None), ("value", 12), ("key", None), ("name", None)])
def test_a_flipped_bit_in_any_kind_of_row(warm, column, first_bytes):
    """The first bytes of a value can give the lengths of its parts."""
    cache, check = warm
    chance, sound = random.Random(column), cache.read_bytes()
    with closing(sqlite3.connect(cache)) as connection:
        rows = connection.execute(f"SELECT key, name, rowid, CAST({column} AS BLOB) FROM facts ORDER BY 1, 2")
        kinds = {(key.partition(":")[0], name): row for key, name, *row in rows}
    assert {"page", "sha256", "verdict", "index", "disk"} <= {kind for kind, _ in kinds}
    for (kind, _), (row, data) in sorted(kinds.items()):
        cache.write_bytes(sound)
        with closing(sqlite3.connect(cache)) as connection, connection:
            change = f"UPDATE facts SET {column} = CAST(? AS {'BLOB' if column == 'value' else 'TEXT'}) WHERE rowid = ?"
            connection.execute(change, (flipped(data, chance.randrange(8 * len(data[:first_bytes]))), row))
            if kind != "verdict":
                connection.execute("DELETE FROM facts WHERE key LIKE 'verdict:%'")  # or no object would be read
        check()


def test_flipped_bits_in_the_file(warm):
    cache, check = warm
    chance, sound = random.Random(0), cache.read_bytes()
    for _ in range(25):
        damaged = sound
        for _ in range(chance.choice([1, 10, 100])):
            damaged = flipped(damaged, chance.randrange(8 * len(sound)))
        cache.write_bytes(damaged)
        check()


def test_a_flipped_bit_in_any_used_byte_of_the_file_gives_the_value_or_nothing():
    values = {"one": b"first", "two": b"second"}
    with closing(Database(Path("cache"))) as database:
        database.put("key", values.items())
    chance, sound = random.Random(0), database.path.read_bytes()
    for at in (at for at, byte in enumerate(sound) if byte or at < 100):
        database.path.write_bytes(flipped(sound, 8 * at + chance.randrange(8)))
        with closing(Database(Path("cache"))) as database:
            assert all(database.get("key", name) in (value, None) for name, value in values.items()), at
            database.put("other", [("one", b"third")])
            database.remove(database.unused_for(0))


def test_an_error_that_is_not_damage_leaves_the_cache():
    with closing(Database(Path("cache"))) as database:
        database.put("key", [("name", b"value")])
        with pytest.raises(AccessError, match="syntax error"):
            database.query("SYNTAX OF A LATER SQLITE")
        assert database.get("key", "name") == b"value"


def test_a_value_keeps_its_check_under_a_new_key():
    with closing(Database(Path("cache"))) as database:
        database.put("old", [("name", b"value")])
        database.rename("old", "new")
        assert (database.get("old", "name"), database.get("new", "name")) == (None, b"value")
