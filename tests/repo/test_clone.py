"""A clone that is damaged while jobs use it."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from ghapp.repo.git.clone import Clone
from ghapp.repo.git.repository import GitError
from tests.support.repos import Repo

TEXT = "".join(f"line {number}\n" for number in range(20_000))


class Site:
    def __init__(self, directory):
        self.repo, self.clone, self.fetches = Repo(directory / "origin"), directory / "clone", 0
        self.repo.commit({"base": "one"})
        self.repo.git("checkout", "--quiet", "-b", "change")
        self.repo.commit({"head": TEXT})
        self.base, self.head = self.repo.git("rev-parse", "main", "change").split()

    def fetch(self, *wanted):
        self.fetches += 1
        clone = Clone(self.clone, lambda: self.fetch(*wanted))
        clone.fetch(str(self.repo.root), [*wanted, "+refs/heads/main:refs/bases/main"])
        return clone

    def loose(self, name):
        sha = self.repo.git("rev-parse", name)
        (path := self.clone / "objects" / sha[:2] / sha[2:]).chmod(0o644)
        return path


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def halve(path):
    path.chmod(0o644)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def halve_pack(site):
    site.repo.git("-C", str(site.clone), "repack", "-adkq")
    halve(next(site.clone.glob("objects/pack/*.pack")))


DAMAGE = {
    "empty commit": lambda site: site.loose("change").write_bytes(b""),
    "empty tree": lambda site: site.loose("change^{tree}").write_bytes(b""),
    "half a file": lambda site: halve(site.loose("change:head")),
    "missing file": lambda site: site.loose("change:head").unlink(),
    "half a pack": halve_pack,
    "empty ref": lambda site: (site.clone / "refs/bases/main").write_bytes(b""),
    "empty HEAD": lambda site: (site.clone / "HEAD").write_bytes(b""),
    "bad config": lambda site: (site.clone / "config").write_text("[["),
    "no objects": lambda site: shutil.rmtree(site.clone / "objects"),
    "deleted": lambda site: shutil.rmtree(site.clone),
}


@pytest.mark.parametrize(
    ("damage", "midway"),
    [*((each, False) for each in DAMAGE), ("empty commit", True), ("half a pack", True), ("deleted", True)],
)
def test_damage_never_shows(site, tmp_path, damage, midway):
    git = site.fetch(site.head)
    DAMAGE[damage](site)
    git = git if midway else site.fetch(site.head)
    assert git.is_ancestor(site.base, site.head)
    git.checkout(git.merge("refs/bases/main", site.head), tmp_path / "out")
    assert (tmp_path / "out/head").read_text() == TEXT


def test_other_jobs_outlive_a_rebuild(site):
    jobs = [site.fetch(site.head) for _ in range(3)]
    merged = {git.merge(site.base, site.head) for git in jobs}.pop()
    trees = [git.tree(merged) for git in jobs]
    site.loose("main:base").write_bytes(b"")
    assert site.fetch().tree(site.base).read("base") == b"one"
    generation = (site.clone / "planpost.generation").read_text()

    def carry_on(git, tree):
        return git.is_ancestor(site.head, merged), tree.read("head").decode()

    with ThreadPoolExecutor() as pool:
        assert set(pool.map(carry_on, jobs, trees)) == {(True, TEXT)}
    assert (site.clone / "planpost.generation").read_text() == generation


def test_sound_clone_is_kept_whatever_fails(site, monkeypatch):
    git, unknown = site.fetch(site.head), "1" * 40
    with monkeypatch.context() as patch:
        patch.setattr(Clone, "_is_sound", lambda *_: pytest.fail("a missing commit is no reason for a check"))
        assert (git.resolve(unknown), git.is_ancestor(unknown, site.head)) == (None, False)
    for action in (lambda: git.tree(unknown), lambda: git.fetch(str(site.clone / "nowhere"), ["main"])):
        with pytest.raises(GitError):
            action()
    assert (git.resolve(site.head), site.fetches) == (site.head, 1)
