"""What a check of the installation can find."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    text: str
    remedy: str = ""


def fine(text: str) -> Finding:
    """What is reported of a check that found nothing wrong."""
    return Finding("ok", text)


def warning(text: str, remedy: str) -> Finding:
    return Finding("warning", text, remedy)


def problem(text: str, remedy: str) -> Finding:
    return Finding("problem", text, remedy)
