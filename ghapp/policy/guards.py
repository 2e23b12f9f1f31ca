"""Resolves a component's guards from the trusted planpost.yml, by path and never by name."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from ghapp.model.components import Component
from ghapp.model.entries import admits, filled, is_for_some_environments, makes_environments, only_adds, workspace_of
from ghapp.model.globs import path_matches
from ghapp.model.graph import stage_of
from ghapp.model.guards import APPLY_SECONDS, PREVIEW_SECONDS, Guards
from ghapp.model.settings import Apply, ApplyOverride, Config, Entry, Hooks, Limits, seconds

T = TypeVar("T", bound=Struct)

_INPUT = "TF_VAR_"
# Left unset it is `public` or `private`, so only those that are as strict as both come before it.
_OPENNESS = ("committed", "public", None, "private", "all")


def guards_for(config: Config, component: Component, aliases: Iterable[Component] = ()) -> Guards:
    """`aliases` are the trusted branch's components with the same state.

    Where several entries speak for one state the strictest wins, so moving a root or giving its state
    a second name loosens nothing.
    """
    names = [component, *aliases]
    entries = [entry for name in names for entry in entries_for(config, name)]
    entries = [entry for index, entry in enumerate(entries) if entry not in entries[:index]]
    own = entries_for(config, component)
    apply = config.apply or Apply()
    overrides = [entry.apply for entry in entries]
    teams = (apply.teams if override.teams is None else override.teams for override in overrides)
    timeouts = [entry.timeout or config.timeout for entry in own]
    layers: list[Config | Entry] = [config, *entries]
    return Guards(
        approvals=max(apply.approvals if each.approvals is None else each.approvals for each in overrides),
        on_merge=all(apply.on_merge if each.on_merge is None else each.on_merge for each in overrides),
        by_comment=all(apply.by_comment if each.by_comment is None else each.by_comment for each in overrides),
        teams=tuple(dict.fromkeys(group for group in teams if group)),
        stage=max(stage_of(name, apply.stages) for name in names),
        protect=tuple(dict.fromkeys(pattern for layer in layers for pattern in layer.protect)),
        limits=Limits(**{action: _limit(config, entries, action) for action in ("create", "update", "delete")}),
        destroy=all(entry.destroy for entry in entries),
        heal=all(entry.heal for entry in entries),
        values=min((entry.values or config.values for entry in entries), key=_OPENNESS.index),
        volatile=(*config.volatile, *(path for path in own[0].volatile if all(path in e.volatile for e in entries))),
        env=config.env | {name: value for entry in own for name, value in entry.env.items()},
        hooks=Hooks(
            before_plan=tuple(hook for layer in layers for hook in layer.hooks.before_plan),
            after_plan=tuple(hook for layer in layers for hook in layer.hooks.after_plan),
            after_apply=tuple(hook for layer in layers for hook in layer.hooks.after_apply),
        ),
        wait=tuple(wait for entry in entries for wait in entry.wait),
        timeout=max(seconds(each) if each else APPLY_SECONDS for each in timeouts),
        preview_timeout=max(seconds(each) if each else PREVIEW_SECONDS for each in timeouts),
        parallelism=min(filter(None, (entry.parallelism or config.parallelism for entry in own)), default=None),
    )


def entries_for(config: Config, component: Component) -> list[Entry]:
    """Those that speak for a component, filled in. One that none describes gets the defaults as well as them all."""
    path, environment, workspace = component.path, component.environment, component.workspace
    matching = [entry for entry in config.components if path_matches(entry.path, path)]
    in_environments = bool(environment) and any(map(makes_environments, matching))
    adds = only_adds if in_environments else is_for_some_environments
    fitting = (entry for entry in matching if adds(entry) and admits(entry, component.label))
    added = [each for entry in fitting for each in filled(entry, path, environment, workspace)]
    describing = [entry for entry in matching if not adds(entry)]
    admitting = [
        each for entry in describing if admits(entry, component.label) for each in filled(entry, path, environment)
    ]
    in_workspace = [entry for entry in admitting if workspace_of(entry) == workspace]
    variant = component.var_files, component.backend_config
    exact = [entry for entry in in_workspace if (entry.var_files, entry.backend_config) == variant]
    if found := exact or in_workspace:
        return _sharing([*found, *added]) if added else found
    others = [next(filled(entry, path, environment, workspace)) for entry in describing]
    return [*others, *added, Entry(path=path)] if others or not added else _sharing(added)


def _sharing(entries: list[Entry]) -> list[Entry]:
    """Entries that add up to one description: what one leaves out, another may set."""

    def completed(one: T, group: Sequence[T], *names: str) -> T:
        said = {name: value for each in group for name in names if (value := getattr(each, name)) is not None}
        return replace(one, **{name: value for name, value in said.items() if getattr(one, name) is None})

    return [
        replace(
            completed(entry, entries, "values", "timeout", "parallelism"),
            apply=completed(entry.apply, [each.apply for each in entries], *ApplyOverride.__struct_fields__),
            limits=completed(entry.limits, [each.limits for each in entries], *Limits.__struct_fields__),
            heal=any(each.heal for each in entries),
            volatile=tuple(dict.fromkeys(path for each in entries for path in each.volatile)),
        )
        for entry in entries
    ]


def _limit(config: Config, entries: Sequence[Entry], action: str) -> int | None:
    default: int | None = getattr(config.limits, action)
    limits = (default if (own := getattr(entry.limits, action)) is None else own for entry in entries)
    return min((limit for limit in limits if limit is not None), default=None)


def tightened(guards: Guards, other: Guards) -> Guards:
    """`guards`, made at least as strict as `other` about who may apply what."""
    limits = {
        action: min((limit for limit in pair if limit is not None), default=None)
        for action, *pair in zip(Limits.__struct_fields__, astuple(guards.limits), astuple(other.limits), strict=True)
    }
    return replace(
        guards,
        approvals=max(guards.approvals, other.approvals),
        on_merge=guards.on_merge and other.on_merge,
        by_comment=guards.by_comment and other.by_comment,
        teams=tuple(dict.fromkeys(guards.teams + other.teams)),
        protect=tuple(dict.fromkeys(guards.protect + other.protect)),
        limits=Limits(**limits),
        destroy=guards.destroy and other.destroy,
    )


def engine_variables(trusted: Guards, own: Guards) -> dict[str, str]:
    """A TF_VAR_ is an input, like a variable file, so it comes from the code being planned. The rest are guards."""
    return _without_inputs(trusted.env) | {name: value for name, value in own.env.items() if name.startswith(_INPUT)}


def plan_inputs(guards: Guards) -> object:
    """The guards that can change what a plan would do."""
    return _without_inputs(guards.env), guards.hooks.before_plan


def guards_differ(one: Config, other: Config) -> bool:
    return _only_guards(one) != _only_guards(other)


def _only_guards(config: Config) -> object:
    def guarding(layer: Config | Entry, *more: str) -> list[object]:
        names = ("protect", "limits", "volatile", "timeout", "parallelism", "hooks", "apply", *more)
        return [_without_inputs(layer.env), *(getattr(layer, name) for name in names)]

    own = ("enabled", "destroy", "heal", "wait", "values")
    entries = [((entry.path, entry.environments), guarding(entry, *own)) for entry in config.components]
    plain = guarding(Entry(path=""), *own)
    return guarding(config, "ignore", "values", "drift"), [each for each in entries if each[1] != plain]


def _without_inputs(env: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not name.startswith(_INPUT)}
