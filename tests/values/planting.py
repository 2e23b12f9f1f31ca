"""Secrets of many shapes, the places they come from, and the ways that code carries them."""

import base64
import gzip
import hashlib
import json
import random
import re
import string
import uuid
from urllib.parse import quote_plus

from tests.execute.stacks import requires


def _drawn(alphabet, length):
    return lambda rng: "".join(rng.choices(alphabet, k=length))


def _word(rng):
    return "".join(rng.choice("bdfgkmnprvz") + rng.choice("aeiou") for _ in range(5))


_ALNUM = string.ascii_letters + string.digits
SHAPES = {
    "alphanumeric": _drawn(_ALNUM, 24),
    "word": _word,
    "phrase": lambda rng: " ".join(_word(rng) for _ in range(3)),
    "hex": _drawn("0123456789abcdef", 32),
    "digits": lambda rng: "7" + _drawn(string.digits, 10)(rng),
    "uuid": lambda rng: str(uuid.UUID(int=rng.getrandbits(128))),
    "slashes": lambda rng: "{}/{}-{}+{}".format(*(_drawn(_ALNUM, 7)(rng) for _ in range(4))),
    "symbols": lambda rng: '{}#&<{}"\\{}%'.format(*(_drawn(_ALNUM, 7)(rng) for _ in range(3))),
    "accents": lambda rng: f"{_word(rng)}äß{_word(rng)}",
    "lines": lambda rng: "\n".join(_drawn(_ALNUM, 40)(rng) for _ in range(3)),
}

# HCL expressions of `X`, and what each gives.
COPIES = {
    "X": lambda text: text,
    '"before-${X}-after"': lambda text: f"before-{text}-after",
    "upper(X)": str.upper,
    "strrev(X)": lambda text: text[::-1],
    "urlencode(X)": quote_plus,
    "jsonencode({ field = [X] })": lambda text: json.dumps({"field": [text]}),
    'base64encode("u:${X}")': lambda text: base64.b64encode(f"u:{text}".encode()).decode(),
    'base64encode("usr:${X}!")': lambda text: base64.b64encode(f"usr:{text}!".encode()).decode(),
    'base64encode(base64encode("a${X}"))': lambda text: base64.b64encode(
        base64.b64encode(f"a{text}".encode())
    ).decode(),
    'base64gzip("u:${X}")': lambda text: base64.b64encode(gzip.compress(f"u:{text}".encode())).decode(),
    'textencodebase64(X, "UTF-16LE")': lambda text: base64.b64encode(text.encode("utf-16-le")).decode(),
    "sha256(X)": lambda text: hashlib.sha256(text.encode()).hexdigest(),
    '"arn:aws:s3:::${X}/*"': lambda text: f"arn:aws:s3:::{text}/*",
    '"https://app:${X}@db.example.com/"': lambda text: f"https://app:{text}@db.example.com/",
}
# These cannot be recognised, so only their origin gives them away.
DERIVED = {
    'sha1("salt${X}")': lambda text: hashlib.sha1(f"salt{text}".encode()).hexdigest(),
    "substr(X, 2, 8)": lambda text: text[2:10],
    'join("", [substr(X, 5, 5), substr(X, 0, 5)])': lambda text: text[5:10] + text[:5],
}


def planted(seed, count):
    """Every shape in turn, from one that the seed picks."""
    rng, shapes = random.Random(seed), list(SHAPES.values())
    start = rng.randrange(len(shapes))
    return [shapes[(start + index) % len(shapes)](rng) for index in range(count)]


def traces(secret, routes=()):
    """What must be in no output: the secret's words, and the middle of each thing that was made from it."""
    found = set(re.findall(r"[^\W_]{7,}", secret))
    for route in routes:
        made = (COPIES | DERIVED)[route](secret)
        if "gzip" not in route:  # Go and Python compress differently
            found.update(word[-16:] for word in re.findall(r"[^\W_]{8,}", made))
    return {each.lower() for each in found} - {"example"}


def leaked(secrets, output, routes=()):
    output = output.lower()
    return sorted(each for secret in secrets for each in traces(secret, routes) if each in output)


def external(name, file):
    """A data source that marks nothing, and reads a JSON file from outside the repository."""
    return f'data "external" "{name}" {{\n  program = ["cat", "{file}"]\n}}\n'


def providers(*names):
    return "".join(requires(name) for name in names).replace("  }\n}\nterraform {\n  required_providers {\n", "")
