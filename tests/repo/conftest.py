import pytest

from ghapp.repo.discovery.affected import affected
from ghapp.repo.discovery.survey import survey
from ghapp.repo.git.repository import Git
from ghapp.repo.git.tree import WorkingTree
from tests.support.repos import Repo, write


@pytest.fixture
def look(tmp_path_factory):
    """Surveys these files."""
    return lambda files, trusted=None: survey(WorkingTree(write(tmp_path_factory.mktemp("tree"), files)), trusted)


@pytest.fixture
def change(tmp_path_factory):
    """Commits `files`, then `edits`, and gives what is affected, by name."""

    def run(files, edits):
        repo = Repo(tmp_path_factory.mktemp("repo"), files)
        repo.commit(edits)
        git = Git(repo.root)
        return {each.component.name: each for each in affected(survey(git.tree("HEAD~")), survey(git.tree("HEAD")))}

    return run
