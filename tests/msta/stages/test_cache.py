"""The answers on disk."""

import sqlite3
from contextlib import closing

import pytest

import msta
from msta import InputError
from msta.llm.cache import Cache


def execute(path, statement, *values):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(statement, values)


def test_a_full_disk_keeps_the_answers_that_were_saved(tmp_path):
    with closing(Cache(tmp_path)) as cache:
        cache.put("first", [1.5])
        cache._databases[tmp_path / "answers.sqlite"].execute("PRAGMA max_page_count = 3")
        with pytest.raises(InputError, match=r"disk is full.*resumes"):
            cache.put("second", [0.0] * 10_000)
    with closing(Cache(tmp_path)) as cache:
        assert (cache.get("first"), cache.get("second")) == ([1.5], None)


def test_two_runs_sharing_a_cache_agree_on_the_first_answer(tmp_path):
    with closing(Cache(tmp_path)) as first, closing(Cache(tmp_path)) as second:
        assert first.put("key", [1]) == second.put("key", [2]) == [1]


def test_a_cache_from_a_later_release_is_left_alone(tmp_path):
    execute(tmp_path / "answers.sqlite", "PRAGMA user_version = 99")
    with pytest.raises(InputError, match="later msta"):
        Cache(tmp_path)


def test_a_users_database_is_never_written_to(tmp_path):
    mine = tmp_path / "answers_2024.sqlite"
    execute(mine, "CREATE TABLE answers (pupil, mark)")
    before = mine.read_bytes()
    with closing(Cache(tmp_path)) as cache:
        assert cache.get("key") is None
    mine = mine.replace(tmp_path / "answers.sqlite")
    with pytest.raises(InputError, match=r"answers\.sqlite is damaged, or is not msta's"):
        Cache(tmp_path)
    assert mine.read_bytes() == before


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "answers-0-of-2.sqlite").write_bytes(b"x" * 4096)
    with pytest.raises(InputError, match=r"answers-0-of-2\.sqlite is damaged"):
        Cache(tmp_path)


@pytest.mark.parametrize("stored", ["[1.5", "[NaN]", "[]", "[1.5, 2.5]", '["a"]', None, b"\xff"])
def test_a_damaged_answer_is_an_error_and_no_score(summarized, tiny, tmp_path, stored):
    options = {"model": tiny(), "preset": "paper", "samplings": 1, "cache": tmp_path}
    msta.score_texts(["A cat"], summarized, **options)
    damage = "UPDATE answers SET json = CAST(? AS TEXT) WHERE key NOT LIKE 'file %'"
    execute(tmp_path / "answers.sqlite", damage, stored)
    with pytest.raises(InputError, match=r"answers\.sqlite is damaged"):
        msta.score_texts(["A cat"], summarized, **options)
