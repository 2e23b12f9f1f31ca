"""A repository's first planpost.yml, with what it gives and what it leaves open."""

from collections import defaultdict
from typing import NamedTuple

from ghapp.model.notice import Notice, notice
from ghapp.repo import config
from ghapp.repo.discovery.survey import Survey, survey_as_found, survey_with
from ghapp.repo.discovery.unread import unread_files
from ghapp.repo.git.tree import Tree
from ghapp.repo.importers import layouts, writing
from ghapp.repo.importers.compaction import compact

_ONLY_PLANS = "Planpost only plans until this file has an `apply:` key."


class Question(NamedTuple):
    about: list[str]  # components, or files
    example: Notice  # for the first of them


def from_layout(tree: Tree) -> str:
    found = survey_as_found(tree)
    with tree.batch():
        return writing.text({}, compact(layouts.entries(found), found.layout, tree), [_ONLY_PLANS])


def outcome(text: str, tree: Tree) -> tuple[Survey, list[Question]]:
    """Each kind of question once."""
    parsed, kinds = config.parse(text.encode()), defaultdict[str, list[tuple[str, Notice]]](list)
    with tree.batch():
        found = survey_with(tree, parsed, parsed)
    for each in found.components:
        if each.problem:
            kinds[each.problem.code].append((each.name, each.problem))
        elif not each.located and not (each.unit or each.is_undivided):
            kinds["unlocated"].append((each.name, notice("repo.unlocated")))
        elif each.backend.local_path and not each.backend.local_path.startswith("/"):
            kinds["local"].append((each.name, notice("repo.local_state")))
    kinds["engine"] = [(each.name, notice("repo.engine_unnamed")) for each in found.components if not each.engine]
    for said in unread_files(found, tree.modes):
        kinds[said.code].append((said.facts["path"], said))
    return found, [Question([name for name, _ in group], group[0][1]) for group in kinds.values() if group]
