"""What one unit's file and its includes add up to."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ghapp.model.components import WHOLE_UNIT, Protection, Use
from ghapp.repo.git.tree import parent
from ghapp.repo.hcl import facts as hcl
from ghapp.repo.hcl.values import REPOSITORY, UNKNOWN, Value, matcher, text
from ghapp.repo.terragrunt.evaluation import Evaluation, Reads, merged
from ghapp.repo.terragrunt.files import UNIT_FILES, Files, located

_USE = re.compile(
    r"""(?<![\w-])dependency(?:\.(?P<name>[\w-]+)|\["(?P<key>[\w-]+)"\])?"""
    r"""(?P<outputs>\.outputs(?:\.(?P<output>[\w-]+)|\["(?P<quoted>[\w-]+)"\])?|\.config_path)?"""
)


class Dependency(NamedTuple):
    path: str  # of the other unit; may be partly UNKNOWN
    outputs: tuple[str, ...] | None  # those that are used. None where any may be
    is_read: bool  # False where it only gives an order
    is_certain: bool = True  # False where a condition decides its path, or whether it is enabled


@dataclass
class Configuration:
    files: Files
    directory: str
    own: Evaluation | None  # None for a unit that a stack downloads
    reads: Reads

    @cached_property
    def layers(self) -> list[Evaluation]:
        """Later ones win."""
        if self.own is None:
            return []
        apart = {name for name, each in self.own.file.of("include") if each.get("merge_strategy") == "no_merge"}
        return [*(each for name, each in self.own.includes.items() if name not in apart), self.own]

    @property
    def damaged(self) -> bool:
        return any(layer.file.damaged for layer in self.layers)

    @property
    def missing_includes(self) -> list[str]:
        return self.own.missing_includes if self.own else []

    def blocks(self, kind: str) -> list[tuple[str, dict[str, Value]]]:
        found = ((layer, *each) for layer in self.layers for each in layer.file.of(kind))
        return [(label, {key: layer.value(each) for key, each in body.items()}) for layer, label, body in found]

    def setting(self, name: str) -> Value | None:
        layer = self._setter(name)
        return layer.value(layer.file.attributes[name]) if layer else None

    def _setter(self, name: str) -> Evaluation | None:
        return next((layer for layer in reversed(self.layers) if name in layer.file.attributes), None)

    @cached_property
    def sources(self) -> list[str]:
        """Each that `terraform.source` could be."""
        unsaid = [UNKNOWN] if self.own and self.own.includes_unknown else []
        blocks = ((layer, body) for layer in reversed(self.layers) for _, body in layer.file.of("terraform"))
        return next((layer.strings(body["source"]) for layer, body in blocks if "source" in body), unsaid)

    @cached_property
    def local_sources(self) -> list[str | None]:
        """From the top of the repository. None for one that leads out of it."""
        written = (each.partition("?")[0] for each in self.sources)
        return [located(self.directory, each) for each in written if self._is_local(each)]

    def _is_local(self, source: str) -> bool:
        if source.startswith((".", REPOSITORY, "/", UNKNOWN)):
            return True
        return self.files.resolve(located(self.directory, source) or "..").path in self.files.tree.directories

    @cached_property
    def modules(self) -> list[str]:
        """The directories that a local source certainly or possibly names."""
        found, directories = [], self.files.tree.directories
        for source in filter(None, self.local_sources):
            if UNKNOWN not in source:
                found.append(self.files.resolve(source).path or source)
            elif source != UNKNOWN:
                found += filter(matcher(source).match, directories)
        return list(dict.fromkeys(found))

    @cached_property
    def inputs(self) -> dict[str, Value]:
        return merged(layer.value(each) for layer in self.layers if (each := layer.file.attributes.get("inputs")))

    @cached_property
    def generated(self) -> dict[str, hcl.Facts]:
        """The configuration files that it generates, by name."""
        as_attribute = self.setting("generate")
        blocks = dict(self.blocks("generate")) | (as_attribute if isinstance(as_attribute, dict) else {})
        bodies = (each for each in blocks.values() if isinstance(each, dict) and each.get("disable") != "true")
        texts = {text(each.get("path")): text(each.get("contents")).replace(UNKNOWN, "${unknown}") for each in bodies}
        return {
            name: hcl.declarations({name: texts[name].encode()}, None) for name in hcl.configuration_files(texts, None)
        }

    @cached_property
    def remote_state(self) -> tuple[str, dict[str, Value]] | None:
        """The backend's type and settings. A deep merge adds to an include's."""
        includes = self.own.file.of("include") if self.own else ()
        is_deep = any(each.get("merge_strategy") == "deep" for _, each in includes)
        found: list[Value] = []
        for layer in self.layers:
            found += [
                {key: layer.value(each) for key, each in body.items()} for _, body in layer.file.of("remote_state")
            ]
            found += [layer.value(each)] if (each := layer.file.attributes.get("remote_state")) else []
        if not found:
            return None
        bodies = [merged([each]) for each in (found if is_deep else found[-1:])]
        backend = text(merged(bodies).get("backend"))
        return backend, merged(each.get("config", UNKNOWN if UNKNOWN in each else {}) for each in bodies)

    @property
    def protection(self) -> Protection | None:
        """A setting that cannot be worked out counts as on."""
        layer = self._setter("prevent_destroy")
        if layer is None or self.setting("prevent_destroy") == "false":
            return None
        file = self.files.resolve(layer.path).path or layer.path
        return Protection(WHOLE_UNIT, file, layer.file.lines["prevent_destroy"])

    @property
    def is_excluded(self) -> bool:
        """Only where that is certain."""
        rule = dict(self.blocks("exclude")).get("", {})
        actions = rule.get("actions")
        return self.setting("skip") == "true" or (
            rule.get("if") == "true" and isinstance(actions, list) and excludes(map(text, actions), "plan")
        )

    @property
    def has_apply_hooks(self) -> bool:
        """Or may have."""
        hooked = (layer for layer in self.layers if "execute" in dict(layer.file.expressions))
        commands = (
            layer.value(each) for layer in hooked for name, each in layer.file.expressions if name == "commands"
        )
        return self.own is None or any("apply" in each or UNKNOWN in each for each in commands)

    @cached_property
    def _read(self) -> list[Evaluation]:
        return [each for each in self.reads.configurations.values() if each.directory != self.directory]

    @cached_property
    def uses(self) -> tuple[Use, ...]:
        if self.own is None:
            return (Use(None, None, is_conditional=True),)
        lines = (line for each in (*self._read, *self.layers) for line in each.file.code.splitlines())
        found = (
            Use(use["name"] or use["key"], use["output"] or use["quoted"], _is_bare_choice(line[: use.start()]))
            for line in lines
            if "dependency" in line
            for use in _USE.finditer(line)
            if use["outputs"] != ".config_path"
        )
        return tuple(dict.fromkeys(found))

    @cached_property
    def dependencies(self) -> list[Dependency]:
        """Those of the files that it reads count too."""
        read = self._read
        blocks: dict[tuple[str, str], dict[str, list[str]]] = {}
        found = []
        for layer in (*read, *self.layers):
            for name, body in layer.file.of("dependency"):
                settings = {
                    key: layer.strings(body[key]) for key in body.keys() & {"config_path", "enabled", "skip_outputs"}
                }
                blocks[layer.directory, name] = blocks.get((layer.directory, name), {}) | settings
            for paths in (layer.value(body.get("paths", "")) for _, body in layer.file.of("dependencies")):
                listed = map(text, paths if isinstance(paths, list) and layer not in read else ())
                found += [Dependency(path, (), False) for each in listed for path in _unit(layer.directory, each)]
        for (directory, name), settings in blocks.items():
            used = {each.output for each in self.uses if each.block in (name, None)}
            outputs = None if None in used else tuple(sorted(filter(None, used)))
            written = settings.get("config_path", ()) if settings.get("enabled") != ["false"] else ()
            is_read = settings.get("skip_outputs") != ["true"]
            is_certain = len(written) == 1 and settings.get("enabled", ["true"]) == ["true"]
            paths_named = (path for each in written for path in _unit(directory, each))
            found += [Dependency(path, outputs, is_read, is_certain) for path in paths_named]
        return found


def excludes(actions: Iterable[str], verb: str) -> bool:
    return not {verb, "all", "all_except_output"}.isdisjoint(actions)


def _is_bare_choice(before: str) -> bool:
    """Whether what follows is a branch of a condition, with no function around it that could disguise its value."""
    branch = re.search(r"(?:^|\s)\?\s|^\s*:\s", before)
    around = re.sub(r"[\w:]+\([^()]*\)", "", before)
    return bool(branch) and not re.search(r"(?<!try)(?<=\w)\(", around)


def _unit(directory: str, written: str) -> Iterator[str]:
    if (path := located(directory, written)) and path != UNKNOWN:
        yield parent(path) if path.endswith(UNIT_FILES) else path
