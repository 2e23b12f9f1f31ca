"""A repository's first planpost.yml, with what it gives and what it leaves open."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ghapp.model.notice import Notice, notice
from ghapp.render import notices
from ghapp.repo import config
from ghapp.repo.discovery.survey import Survey, survey_as_found, survey_with
from ghapp.repo.discovery.unread import unread_files
from ghapp.repo.git.tree import Tree
from ghapp.repo.hcl.syntax import Expression, Form, walk
from ghapp.repo.importers import layouts, writing
from ghapp.repo.importers.compaction import Written, compact
from ghapp.repo.importers.questions import Question, grouped
from ghapp.repo.terragrunt.units import Units

_ONLY_PLANS = "Planpost only plans until this file has an `apply:` key."
_SEE_COMMENT = "A comment in its entry shows what to add."
_UNSET = (
    "Terragrunt units read each with `get_env` and no default, and cannot be planned without it. Set it under `env`, "
    "or if it is a secret, give it to plans as you give credentials."
)
_ALWAYS_SET = ("HOME", "PATH")


class Draft(NamedTuple):
    text: str  # of planpost.yml
    questions: list[Question]
    hinted: frozenset[str]  # the roots whose entries have a comment to complete


def drafted(text: str, wanted: Iterable[Written], doubts: Iterable[tuple[str, str]]) -> Draft:
    return Draft(text, grouped(doubts), frozenset(each.entry.path for each in wanted if each.hint))


def from_layout(tree: Tree) -> Draft:
    found, doubts = survey_as_found(tree), list[tuple[str, str]]()
    with tree.batch():
        wanted = layouts.entries(found, doubts)
        return drafted(writing.text({}, compact(wanted, found.layout, tree), [_ONLY_PLANS]), wanted, doubts)


def outcome(draft: Draft, tree: Tree) -> tuple[Survey, list[Question]]:
    """Each kind of question once, apart from those that the draft has asked."""
    parsed = config.parse(draft.text.encode())
    kinds = defaultdict[tuple[str, bool], dict[str, Notice]](dict)  # by code, and whether a comment helps
    with tree.batch():
        found = survey_with(tree, parsed, parsed)
        unset = grouped((name, _UNSET) for name in sorted(set(_unset_variables(found))))
    for each in found.components:
        if each.problem:
            kinds[each.problem.code, each.path in draft.hinted][each.name] = each.problem
        elif not each.located and not (each.unit or each.is_undivided):
            kinds["unlocated", each.path in draft.hinted][each.name] = notice("repo.unlocated")
        elif each.backend.local_path and not each.backend.local_path.startswith("/"):
            kinds["local", False][each.name] = notice("repo.local_state")
    kinds["engine", False] = {each.name: notice("repo.engine_unnamed") for each in found.components if not each.engine}
    asked = {subject for each in draft.questions for subject in each.about}
    for said in unread_files(found, tree.modes.keys() - asked):
        kinds[said.code, False][said.facts["path"]] = said
    return found, [*unset, *(_question(group, is_hinted) for (_, is_hinted), group in kinds.items() if group)]


def _question(group: dict[str, Notice], is_hinted: bool) -> Question:
    """Where the words differ between them, it says whose these are."""
    name, example = next(iter(group.items()))
    whose = [f"For `{name}`:"] if any(each != example for each in group.values()) else []
    return Question(list(group), " ".join([*whose, *notices.text(example).split(), *[_SEE_COMMENT] * is_hinted]))


def _unset_variables(found: Survey) -> Iterator[str]:
    units, by_file = Units(found.tree, found.config.env), dict[str, set[str]]()
    for each in (each for each in found.components if each.unit):
        env = found.config.env | found.entries[each.name].env
        for path, read in unit.reads.configurations.items() if (unit := units.at(each.path, env)) else ():
            if path not in by_file:
                by_file[path] = {name for _, expression in read.file.expressions for name in _required(expression)}
            yield from by_file[path].difference(env, _ALWAYS_SET)


def _required(expression: Expression) -> Iterator[str]:
    """The variables whose absence would fail it. The last argument of `try` has nothing to fall back on."""
    forms = [each for each in walk(expression) if isinstance(each, Form)]
    tried = (part for each in forms if each.kind in ("try", "can") for part in each.parts[:-1] or each.parts)
    spared = {id(each) for part in tried for each in walk(part)}
    for each in forms:
        if each.kind == "get_env" and len(each.parts) == 1 and id(each) not in spared:
            yield from (name for name in each.parts if isinstance(name, str))
