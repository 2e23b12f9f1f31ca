import os

import pytest

from ghapp.engine.cache import Entry, prune
from ghapp.model.errors import PlanpostError


def add(name, size, used):
    entry = Entry("schemas", name)
    entry.remember(lambda: bytes(size))
    os.utime(entry.path.with_name(f".{name}.use"), (used, used))
    return entry


def test_least_recently_used_go_first_unless_in_use(cache):
    entries = [add(name, 100, used) for used, name in enumerate("abcd")]
    with entries[0].hold():
        os.utime(cache / "schemas/.a.use", (0, 0))
        assert prune(250) == 200
    assert [entry.path.exists() for entry in entries] == [True, False, False, True]


def test_cache_keeps_to_its_limit_as_it_grows(cache, monkeypatch):
    monkeypatch.setenv("PLANPOST_CACHE_GIGABYTES", "0")
    entries = [add(name, 400_000, used) for used, name in enumerate("abc")]
    assert [entry.path.exists() for entry in entries] == [False, False, True]


def test_failed_build_leaves_nothing(cache):
    entry = Entry("providers", "a")
    with pytest.raises(ZeroDivisionError):
        entry.ensure(lambda path: (path.mkdir(), 1 / 0))
    assert not entry.path.exists()
    assert not entry.staging.exists()


def test_unusable_cache_names_the_setting(cache):
    cache.touch()
    with pytest.raises(PlanpostError, match="PLANPOST_CACHE_DIR"):
        Entry("schemas", "a").hold()
