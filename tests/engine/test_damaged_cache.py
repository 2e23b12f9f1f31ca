"""Entries of the cache that a crash, a full disk or a cleaner has damaged."""

from types import SimpleNamespace

from ghapp.engine import install
from ghapp.engine.install import find_engine
from tests.engine.bench import actions, requires
from tests.engine.test_store import PET, stored, use_mirror


def test_damaged_provider_is_installed_again(tofu, cache):
    use_mirror(tofu, "3.9.0", packed=True)
    tofu.write(requires("random") + PET)
    assert tofu.plan().ok
    (entry,) = stored(cache)
    (program,) = entry.rglob("terraform-provider-random*")
    (selection,) = (cache / "selections").glob("[!.]*")
    size = program.stat().st_size
    for file in (program, selection):
        file.unlink()
        file.write_bytes(bytes(5))
        assert actions(tofu.plan()) == {"random_pet.a": "create"}
        assert (program.stat().st_size, selection.read_text()) == (size, "3.9.0")


def test_damaged_probe_is_made_again(cache):
    found = find_engine("opentofu", (), print)
    for probe in (cache / "probes").glob("[!.]*"):
        probe.write_bytes(b"")
    assert find_engine("opentofu", (), print) == found


def test_damaged_engine_is_installed_again(cache, monkeypatch):
    def unpack(record, prefix, downloads):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin/tofu").write_text("whole")

    monkeypatch.setattr(install, "_newest", lambda *_: SimpleNamespace(version="98.0.0"))
    monkeypatch.setattr(install, "_unpack", unpack)
    find_engine("opentofu", ["98.0.0"], print).path.write_text("")
    assert find_engine("opentofu", ["98.0.0"], print).path.read_text() == "whole"
