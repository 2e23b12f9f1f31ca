import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ghapp.model.errors import PlanpostError
from ghapp.repo.git import command, tree
from ghapp.repo.git.repository import Git, GitError, MergeConflict
from ghapp.repo.git.tree import WorkingTree
from tests.support.repos import Link, Repo

LINES = "".join(f"  line {number}\n" for number in range(30)).encode()


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "origin", {"a.tf": LINES, "b.tf": "b\n"})


def branch(repo, name, *commits, start="main"):
    repo.switch(name, start)
    tip = [repo.commit(files, f"{name} {index}") for index, files in enumerate(commits)][-1]
    repo.switch("main")
    return tip


def test_fetches_by_ref_and_sha_from_many_threads(repo, tmp_path):
    head = branch(repo, "topic", {"c.tf": "c"})

    def fetch(refspec):
        Git.bare(tmp_path / "clone").fetch(str(repo.root), [refspec])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fetch, ["+main:refs/heads/main", head] * 2))
    git = Git.bare(tmp_path / "clone")
    assert git.parents(head) == (git.resolve("main"),)
    assert git.is_ancestor(git.resolve("main"), head)
    assert not git.is_ancestor(head, "main")
    assert not git.is_ancestor("1" * 40, head)


def test_fetch_recovers_from_a_lock_left_by_a_crash(repo, tmp_path):
    git = Git.bare(tmp_path / "clone")
    (git.directory / "refs/heads/main.lock").touch()
    git.fetch(str(repo.root), ["+main:refs/heads/main"])
    assert git.resolve("main") == repo.git("rev-parse", "main")


def test_failed_fetch_shows_and_stores_no_credential(tmp_path):
    env = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "http.extraHeader",
        "GIT_CONFIG_VALUE_0": "Authorization: Basic c2VjcmV0",
    }
    git = Git.bare(tmp_path / "clone", env)
    with pytest.raises(GitError, match=r"missing-\*\*\*"):
        git.fetch(str(tmp_path / "missing-c2VjcmV0"), ["main"])
    assert "c2VjcmV0" not in (git.directory / "config").read_text()


def test_names_that_look_like_options_are_not_options(repo, tmp_path):
    git, marker = Git.bare(tmp_path / "clone"), tmp_path / "marker"
    assert Git(repo.root).resolve("--all") is None
    with pytest.raises(GitError):
        git.fetch(str(repo.root), [f"--upload-pack=touch {marker}"])
    with pytest.raises(GitError):
        Git(repo.root).diff_id(f"--output={marker}", "main")
    assert not marker.exists()


def test_merge_holds_both_sides_and_is_repeatable(repo):
    head = branch(repo, "topic", {"c.tf": "c"})
    base = repo.commit({"d.tf": "d"})
    git = Git(repo.root)
    merged = git.merge(base, head)
    assert git.parents(merged) == (base, head)
    assert {"c.tf", "d.tf"} < git.tree(merged).modes.keys()
    assert git.merge(base, head) == merged
    assert git.tree(git.merge(base, base)).modes == git.tree(base).modes
    assert repo.git("status", "--porcelain") == ""


def test_conflict_is_reported_whatever_the_attributes_say(repo):
    repo.commit({".gitattributes": "* merge=union\n"})
    head = branch(repo, "topic", {"b.tf": "ours\n"})
    with pytest.raises(MergeConflict) as raised:
        Git(repo.root).merge(repo.commit({"b.tf": "theirs\n"}), head)
    assert raised.value.paths == ("b.tf",)


def test_diff_id_survives_a_rebase(repo):
    git, old = Git(repo.root), repo.git("rev-parse", "main")
    before = git.diff_id(old, branch(repo, "topic", {"a.tf": LINES.replace(b"line 25", b"edit")}))
    new = repo.commit({"a.tf": b"  first\n" + LINES})
    repo.git("rebase", "--quiet", "main", "topic")
    assert git.diff_id(new, "topic") == before


def test_diff_id_tells_every_kind_of_edit_apart(repo):
    base = repo.commit({".gitattributes": "* -diff\n"})
    edits = [
        {"b.tf": "x\n"},
        {"b.tf": "x \n"},
        {"b.tf": "x"},
        {"b.tf": b"\0one"},
        {"b.tf": b"\0two"},
        {"b.tf": "index 1..2\n"},
        {"b.tf": "index 1..3\n"},
        {"b.tf": Link("x")},
        {"b.tf": "x\n", "empty": ""},
    ]
    heads = [repo.commit(each) for each in edits]
    (repo.root / "empty").chmod(0o755)
    heads.append(repo.commit())
    assert len({Git(repo.root).diff_id(base, head) for head in heads}) == len(heads)


@pytest.mark.parametrize("method", ["merge", "squash", "rebase", "rebase dropping a commit"])
def test_before_merge(repo, method):
    head = branch(repo, "topic", {"c.tf": "c"}, {"d.tf": "d"}, {"e.tf": "e"})
    before = repo.commit({"d.tf": "d"} if "dropping" in method else {"other.tf": ""})
    if method == "merge":
        repo.git("merge", "--quiet", "--no-ff", "--no-edit", head)
    elif method == "squash":
        repo.git("merge", "--quiet", "--squash", head)
        repo.commit(message="Squashed")
    else:
        repo.git("rebase", "--quiet", "main", head)
    assert Git(repo.root).before_merge("HEAD", head) == before


def test_checkout_is_exact(repo, tmp_path):
    repo.write({"run.sh": "$Id$\n", ".gitattributes": "* ident eol=crlf export-ignore\n", "dir/link": Link("../b.tf")})
    (repo.root / "run.sh").chmod(0o755)
    Git(repo.root).checkout(repo.commit(), out := tmp_path / "out")
    assert (out / "run.sh").read_bytes() == b"$Id$\n"
    assert (out / "run.sh").stat().st_mode & 0o100
    assert str((out / "dir/link").readlink()) == "../b.tf"
    assert not (out / ".git").exists()


@pytest.mark.parametrize("name", ["..", ".git", "link"])
def test_checkout_writes_nothing_outside(repo, tmp_path, name):
    def plumb(*args, text=""):
        done = subprocess.run(["git", *args], cwd=repo.root, input=text, text=True, capture_output=True, check=True)
        return done.stdout.strip()

    link = plumb("hash-object", "-w", "--stdin", text=str(tmp_path))
    top = plumb(
        "mktree", text=f"120000 blob {link}\tlink\n040000 tree {repo.git('rev-parse', 'HEAD^{tree}')}\t{name}\n"
    )
    with pytest.raises(GitError, match="check"):
        Git(repo.root).checkout(repo.git("commit-tree", "-m", "Odd", top), tmp_path / "out")
    assert not (tmp_path / "a.tf").exists()


def test_links_resolve_as_the_system_resolves_them(repo):
    links = {"x/y/file": "deep", "short": Link("x/y"), "up": Link("../o"), "abs": Link("/etc"), "loop": Link("loop")}
    commit = repo.commit(links)
    for each in (Git(repo.root).tree(commit), WorkingTree(repo.root)):
        assert each.read("short/../y/file") == b"deep"
        assert each.resolve("short/file") == ("x/y/file", ("short",))
        for path in ("up", "abs/passwd", "loop", "../origin/b.tf", "/etc/passwd"):
            with pytest.raises(PlanpostError, match="outside the repository"):
                each.read(path)


def test_working_tree_ids_match_what_would_be_committed(repo):
    repo.write({"a.tf": "edited", "b.tf": None, "new/é x.tf": "new", "link": Link("a.tf")})
    working = WorkingTree(repo.root)
    ids = {path: (mode, working.blob_id(path)) for path, mode in working.modes.items()}
    committed = Git(repo.root).tree(repo.commit())
    assert ids == {path: (mode, committed.blob_id(path)) for path, mode in committed.modes.items()}


def test_sparse_checkout_reads_absent_files_from_git(repo):
    repo.commit({"away/main.tf": "away"})
    repo.git("sparse-checkout", "set", "elsewhere")
    assert not (repo.root / "away").exists()
    assert WorkingTree(repo.root).read("away/main.tf") == b"away"


def test_texts_share_one_process_and_skip_what_is_not_text(repo, monkeypatch):
    committed = Git(repo.root).tree(repo.commit({"binary": b"\0", "bom": b"\xef\xbb\xbfx"}))
    started, start = [], command.start
    monkeypatch.setattr(command, "start", lambda *args, **options: started.append(args) or start(*args, **options))
    assert list(committed.texts(["b.tf", "binary", "missing", "bom"])) == ["b\n", "x"]
    assert len(started) == 1
    monkeypatch.setattr(tree, "MAX_FILE_BYTES", 10)
    assert list(committed.texts(["a.tf", "b.tf"])) == ["b\n"]


def test_an_endless_listing_is_refused(repo, monkeypatch):
    monkeypatch.setattr(command, "MAX_OUTPUT_BYTES", 100)
    with pytest.raises(GitError, match="the most that Planpost reads"):
        Git(repo.root).diff_id(repo.commit({"a.tf": ""}), "HEAD~")


def test_prune_drops_only_old_commits_that_no_ref_needs(repo, tmp_path):
    head = branch(repo, "topic", {"c.tf": "c"})
    git = Git.bare(tmp_path / "clone")
    git.fetch(str(repo.root), ["+main:refs/heads/main", head])
    git.prune(before=time.time() - 3600)
    assert git.resolve(head)
    git.prune(before=time.time() + 3600)
    assert (git.resolve(head), git.resolve("main")) == (None, repo.git("rev-parse", "main"))
    git.fetch(str(repo.root), [head])
    assert git.tree(head).read("c.tf") == b"c"
