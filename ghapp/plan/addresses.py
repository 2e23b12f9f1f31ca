"""Resource addresses and attribute paths as text, and globs on them."""

import re
from collections.abc import Iterator
from functools import lru_cache

Path = tuple[str | int, ...]

# Inside the quotes a key is HCL-escaped, and may hold dots and brackets.
STRING_KEY = re.compile(r'\["((?:[^"\\\n]|\\.)*)"\]')
ANY_KEY = re.compile(r'\[(?:"(?:[^"\\\n]|\\.)*"|[\w-]+)\]')
MODULE_STEP = re.compile(rf"module\.[^.\[]+(?:{ANY_KEY.pattern})?\.")

_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)|([$%])\2(?=\{)")
_NAME = re.compile(r"[\w-]+")


def block_of(address: str) -> str:
    """The address without instance keys."""
    return ANY_KEY.sub("", address) if "[" in address else address


def unescape(key: str) -> str:
    return _ESCAPE.sub(_character, key) if "\\" in key or "{" in key else key


def _character(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2]
    return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)


def step(key: str | int) -> str:
    """One step of an attribute path: `.name`, `[0]` or `["any.text"]`."""
    if isinstance(key, int):
        return f"[{key}]"
    if _NAME.fullmatch(key):
        return f".{key}"
    return '["' + key.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"]'


def matches(pattern: str, address: str, path: str = "") -> bool:
    """Whether the glob covers the address, followed by `path`, from the root or from inside any module.

    `*` is any text and `?` one character; brackets are literal. Instance keys may be left out of the
    pattern, and whatever it names includes all that lies beneath.
    """
    glob = _compile(pattern)
    return any(glob.match(tail + path) for spelling in _spellings(address) for tail in _tails(spelling))


def _spellings(address: str) -> set[str]:
    """Whole, and without the keys of its first modules, or of everything."""
    keys = len(ANY_KEY.findall(address))
    return {address, *(ANY_KEY.sub("", address, count=count + 1) for count in range(keys)), _keep_modules(address)}


def _keep_modules(address: str) -> str:
    *_, resource = _tails(address)
    return address.removesuffix(resource) + block_of(resource)


def _tails(address: str) -> Iterator[str]:
    yield address
    while module := MODULE_STEP.match(address):
        address = address[module.end() :]
        yield address


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> re.Pattern[str]:
    first, *rest = (re.escape(part).replace(r"\?", ".") for part in pattern.strip().split("*"))
    # Atomic groups keep a pattern with many stars linear.
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    last = f".*{rest[-1]}" if rest else ""
    return re.compile(rf"{first}{middle}{last}(?=[.\[]|\Z)", re.DOTALL)


def is_within(address: str, place: str) -> bool:
    """Whether it is that instance, or lies in that block or module."""
    return any(f"{each}.".startswith((f"{place}.", f"{place}[")) for each in (address, block_of(address)))
