"""What an importer leaves for the user to say."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple


class Question(NamedTuple):
    about: list[str]  # components, files or variables
    text: str


def grouped(doubts: Iterable[tuple[str, str]]) -> list[Question]:
    """From pairs of a subject and a text, each text once."""
    subjects = defaultdict[str, dict[str, None]](dict)
    for subject, text in doubts:
        subjects[text][subject] = None
    return [Question(list(about), text) for text, about in subjects.items()]
