"""Decides the strings of one resource or output, by what can feed each attribute and by what kind of place it is."""

from collections import defaultdict
from typing import Any

from ghapp.model.changes import SENSITIVE
from ghapp.plan.addresses import Path
from ghapp.plan.configuration import Configuration, module_prefix
from ghapp.plan.redaction.flow import Flow, Reach
from ghapp.plan.redaction.identifiers import is_named_identifier, is_uuid
from ghapp.plan.redaction.ledger import Ledger
from ghapp.plan.redaction.places import Place, places, with_scripts
from ghapp.plan.redaction.sources import Sources


class Origins:
    def __init__(self, ledger: Ledger, configuration: Configuration, sources: Sources) -> None:
        self._ledger, self._configuration = ledger, configuration
        self.unmarked = Flow(configuration, sources.unmarked)
        self.doubtful = Flow(configuration, sources.doubtful | sources.unmarked)

    def decide(self, block: str, before: Any, after: Any) -> None:
        """What is hidden goes first, so that a provider's echo of it, as in `id` or `tags_all`, is hidden too."""
        ledger = self._ledger
        old, new = _places(block, before), _places(block, after)
        found = dict.fromkeys((*old, *new))
        for place in found:
            if place.credential:
                ledger.add_credential(place.text)
            ledger.add_credentials_in(place.text)
        self._decide_replaced(old, new)
        open_places = []
        for place in found:
            if ledger.is_harmless(place.text):
                continue
            if not ledger.placeholder(place.text):
                open_places.append(place)
            elif ledger.values != "all" and not ledger.bare:
                ledger.add_strangers(place.text)  # the whole value is hidden, so a log must not show the rest of it
        if not open_places:
            return
        for place in open_places:
            fed = ledger.values != "all" and self._is_fed(place, self.doubtful.into_attribute(block, place.path))
            if fed or self.unmarked.into_attribute(block, place.path) == Reach.DIRECT:
                ledger.add_suspect(place.text)
        if ledger.values != "all":
            self._decide_rest(block, open_places)

    def _decide_replaced(self, old: list[Place], new: list[Place]) -> None:
        """The source of an old value is no longer in the plan, so it is as secret as the value that replaces it."""
        ledger = self._ledger
        kept, successors = set(new), defaultdict[Path, list[str]](list)
        for place in set(new) - set(old) if old else ():
            successors[_slot(place)].append(place.text)
        for place in old:
            found = set(map(ledger.placeholder, successors[_slot(place)] if place not in kept else ())) - {None}
            if found and not (ledger.is_known(place.text) or ledger.placeholder(place.text)):
                ledger.add_secrets([place.text] if SENSITIVE in found else ())
                ledger.add_hidden(place.text)

    def _is_fed(self, place: Place, reach: Reach) -> bool:
        """Without the code, most words are unknown, so a source that is merely in reach is too little evidence."""
        if reach == Reach.POSSIBLE and self._ledger.bare:
            return self._ledger.is_generated(place.text) or self._ledger.resembles_suspect(place.text)
        return reach != Reach.NONE

    def _decide_rest(self, block: str, open_places: list[Place]) -> None:
        """No source that we know of feeds these. They are the provider's, or from files, or from earlier code."""
        ledger = self._ledger
        for place in open_places:
            # Addresses and links repeat it under any name.
            if is_uuid(place.text) and _is_id(place) and not ledger.suspects.found_in(place.text):
                ledger.explain(place.name, place.text)
        open_places = [place for place in open_places if not ledger.is_harmless(place.text)]
        innocent = {place.text: place for place in open_places if self._is_innocent(block, place)}
        for place in open_places:
            if place.text not in innocent:
                ledger.add_suspect(place.text, words=False)
        for place in innocent.values():
            if not ledger.suspects.found_in(place.text):
                ledger.explain(place.name, place.text)
            if not ledger.is_harmless(place.text):
                ledger.add_suspect(place.text, words=False)

    def _is_innocent(self, block: str, place: Place) -> bool:
        ledger = self._ledger
        if ledger.is_generated(place.text):
            return _is_id(place)
        if not place.free_form or place.is_key:
            return True
        if not ledger.bare:
            return False
        # A plan's `configuration` leaves out dynamic blocks, so whatever is not an expression there may still be fed.
        expressions = self._configuration.expressions(block)
        if expressions is None and not self._configuration.is_known:
            return False
        seen = bool(place.path) and isinstance((expressions or {}).get(str(place.path[0])), dict)
        return seen or not (self.doubtful.reaches_module(module_prefix(block)) and ledger.resembles_suspect(place.text))


def _places(block: str, value: Any) -> list[Place]:
    """An output is free-form, and is its own only attribute."""
    if not block.startswith("output."):
        return list(places(with_scripts(value)))
    name = block.removeprefix("output.")
    return [place._replace(free_form=True) for place in places({name: value})]


def _slot(place: Place) -> Path:
    """Any new key of a map may stand for any old one."""
    return (*place.path[:-2], "") if place.is_key else place.path


def _is_id(place: Place) -> bool:
    return is_named_identifier(place.name, place.text)
