"""Which outputs of a component are sensitive. The engine does not tell those who read its state."""

from collections.abc import Iterable

from ghapp.model.components import Component
from ghapp.repo.discovery.modules import Modules
from ghapp.repo.git.tree import Tree


def sensitive_outputs(component: Component, trees: Iterable[Tree]) -> dict[str, bool]:
    """For each output that it declares. Its state may be of any of these trees, so each one counts."""
    found: dict[str, bool] = {}
    for tree in trees:
        facts = Modules(tree).at((component.unit and component.unit.module) or component.path, component.engine).facts
        found |= {name: found.get(name) or name in facts.sensitive_outputs for name in facts.outputs}
    return found
