"""Short phrases that every format shares."""

from ghapp.model.changes import Action, ResourceChange
from ghapp.render.escaping import code, codes, prose

DONE: dict[Action, str] = {
    "create": "created",
    "update": "updated",
    "replace": "replaced",
    "delete": "deleted",
    "import": "imported",
    "move": "moved",
    "forget": "forgotten",
    "unknown": "changed in an unknown way",
}

_REASONS = {
    "replace_because_cannot_update": "cannot be updated in place",
    "replace_because_tainted": "tainted",
    "replace_by_request": "replacement was asked for",
    "replace_by_triggers": "`replace_triggered_by` fired",
    "delete_because_no_resource_config": "no longer in the code",
    "delete_because_no_module": "its module instance is gone",
    "delete_because_count_index": "index is beyond `count`",
    "delete_because_each_key": "key is no longer in `for_each`",
    "delete_because_wrong_repetition": "`count` or `for_each` was added or removed",
    "delete_because_no_move_target": "moved to an address that is not in the code",
    "delete_because_enabled_false": "`enabled` is false",
    "forgot_because_lifecycle_destroy_in_config": "`destroy = false` in the code",
    "forgot_because_lifecycle_destroy_in_state": "`destroy = false` in the state",
}


def number(count: int) -> str:
    return f"{count:,}"


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if 0 < seconds < 10 and seconds % 1 else f"{int(seconds)} s"
    minutes = int(seconds // 60)
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 48 * 60:
        return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{minutes // (24 * 60)} days"


def why(resource: ResourceChange, prefix: str = "") -> list[str]:
    """Markdown phrases that explain a row."""
    phrases = []
    if resource.action == "unknown":
        phrases.append(f"the engine calls this {code(', '.join(resource.steps))}; treated as destructive")
    if resource.possible:
        phrases.append(f"**may happen**, if {codes(resource.forces, 5)} comes out different")
    elif resource.forces:
        phrases.append(f"forced by {codes(resource.forces, 5)}")
    elif resource.reason and (resource.action != "forget" or resource.reason.startswith("forgot")):
        phrases.append(_REASONS.get(resource.reason) or prose(resource.reason.replace("_", " ")))
    if resource.checkout_paths:
        phrases.append(f"the checkout's own path is in {codes(resource.checkout_paths, 3)}")
    if resource.action == "forget":
        phrases.append("leaves the state, and keeps existing")
    if resource.action == "replace" and resource.steps:
        phrases.append("the old one keeps existing" if "forget" in resource.steps else "the new one is created first")
    if resource.deposed:
        phrases.append(f"deposed object {code(resource.deposed)}, left by an earlier replacement")
    if resource.previous_address:
        phrases.append(f"moved from {code(resource.previous_address.removeprefix(prefix))}")
    if resource.imported:
        phrases.append("imported" if resource.imported.startswith("(") else f"imported from {code(resource.imported)}")
    return phrases
