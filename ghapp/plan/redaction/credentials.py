"""Knows a credential by the name that it goes under, or by its place in an address."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from ghapp.plan.redaction.identifiers import is_identifier, snake_case
from ghapp.plan.redaction.patterns import pattern
from ghapp.plan.redaction.words import Span

_NAME = pattern(
    r"(?:pass(?:words?|wd|phrase)|secret|token|apikey|(?:^|_)(?:pwd|pass|pat|sig|signature|credentials?|authorization"
    r"|(?:api|private|secret|access|account|shared|master|signing|license|auth|client|preshared|encryption|app|hmac)_keys?"
    r"|connection_string|conn_str|secret_string|secret_data|secret_value|secret_key_base|password_hash"
    r"|webhook(?:_ur[il])?))(?:_(?:pem|openssh|b64|base64|wo|\d|prod|production|staging|dev))?$"
)
_MAP_NAME = pattern(r"(?:^|_)(?:passwords|secrets|tokens|api_keys)$", re.IGNORECASE)
_NOT_CREDENTIALS = pattern(
    r"(?:creation|client|idempotency|next|page)_token$|(?:existing|pull|tls)_secret$|^(?:old)?pwd$"
)
_PAIRS = (("name", "value"), ("key", "value"), ("Name", "Value"), ("ParameterKey", "ParameterValue"))
_SWITCHES = frozenset(
    {"", "true", "false", "null", "none", "required", "optional", "enabled", "disabled", "yes", "no", "on", "off"}
    | {"seconds", "minutes", "hours", "days"}  # how long a Cognito token lasts
    | {"aws_iam", "custom", "cognito_user_pools"}  # kinds of `authorization`
)
_SECRETS_NAME = pattern(r"[a-z]+(?:[-_/][a-z]+)+")  # what a bare `secret` holds in Google's and Kubernetes' schemas

_STEM = pattern(r"pass|pwd|secret|token|key|credential|conn|authorization|sig|pat\b|webhook", re.IGNORECASE)
_QUOTED = r"""(?:"(?P<double>(?:[^"\\\n]|\\.)*)"|'(?P<single>[^'\n]*)')"""
_LITERAL = pattern(rf"""(?<![\w-])(?P<name>[\w-]{{3,80}})["']?[ \t]*[:=][ \t]*{_QUOTED}""")
_KEY = r"(?P<name>[\w.-]{3,80})"
_END = r"(?:[ \t]+#.*)?[ \t\r]*$"
_ARGUMENT = r"""(?P<bare>(?!flag|option|argument|parameter|required)\w[^\s"';]{5,})"""
_SETTINGS = (
    _LITERAL,
    pattern(r"""(?<![\w-])(?P<name>[\w-]{3,80})=(?P<bare>[^\s"'&;=][^\s"'&;]*)"""),
    pattern(rf"""(?m)^[ \t>-]*{_KEY}:[ \t]+(?P<bare>(?:(?:Bearer|Basic) )?[^\s"']+){_END}"""),
    # A sentence can begin like that too, so several words count only where YAML has indented them.
    pattern(rf"""(?m)^[ \t]+{_KEY}: (?P<bare>[^\s"'|>#]\S*+(?: [^\s#]\S*+)*+){_END}"""),
    pattern(rf"(?m)^(?P<indent> *){_KEY}: [|>][+-]?\n(?P=indent) +(?P<bare>.+(?:\n(?P=indent) .+)*)"),
    pattern(rf"""(?m)^[ \t]*{_KEY}[ \t]+=[ \t]+(?P<bare>[^\s"'(\[]+){_END}"""),
    pattern(rf"""\bname: ["']?(?P<name>[\w-]{{3,80}})["']?\s+value: (?:{_QUOTED}|(?P<bare>\S+))"""),
    pattern(r"(?i)\b(?P<name>authorization): (?:bearer|basic|token) (?P<bare>[\w.~+/=-]+)"),
)
# Those that need no `=` or `:`, each after the text that it cannot do without.
_OTHER_SETTINGS = (
    ("--", pattern(rf"(?<![\w-])--{_KEY} (?:{_QUOTED}|{_ARGUMENT})")),
    ("--from-literal", pattern(rf"--from-literal[= ]{_KEY}=(?:{_QUOTED}|{_ARGUMENT})")),
    ("</", pattern(rf"<{_KEY}>(?P<bare>[^<\n]+)</")),
    (" '", pattern(r"\b(?P<name>PASSWORD) '(?P<single>[^'\n]+)'")),
)
_PRIVATE_KEY = pattern(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s++((?:(?!\s*+-----)\s*+\S++)++)\s*+-----END")
# A template's or a shell's variable, a placeholder, or the start of a block.
_NO_VALUE = pattern(
    r"\$[A-Z_{(]|\$(?:\d|[a-z_]*(?:token|pass|secret|key)[a-z_]*)$|`[a-z]+$|!(?:Ref|Sub|GetAtt) |.{0,200}[$%]\{|\{\{"
    r"|\((?:sensitive|hidden|known)|<.*>$|[*x]{3,}$|[|>{\[][+-]?$"
)
# What a vault's integration replaces with the credential.
_REFERENCES = ("alias/", "{{resolve:", "@Microsoft.KeyVault(", "ref+", "vault:secret/")
# Tokens that say by their first letters who issued them.
_ISSUED = pattern(
    r"(?:gh[pousr]_|github_pat_|glpat-|[sr]k_live_|xox[abp]-)[\w-]{20,}"
    r"|(?<=hooks\.slack\.com/services/)\w+/\w+/\w{20,}"
)
_ISSUERS = ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "k_live_", "xox", "hooks.slack")
_LISTED_ARGUMENT = pattern(rf'"--{_KEY}",\s*"(?P<double>[^-"][^"\n]*)"')

# A password may hold `/`, `#` or `@`, so it ends at the last `@`. After a port and a slash, that is in a path.
_USER = pattern(
    r"""://(?:[^\s/:@"']*:(?!\d{1,5}(?:/[^\s"]{0,200})?/@)(?P<password>[^\s"]{1,512})|(?P<token>[\w.~%-]{16,}))@(?=[\w\[-])"""
)
# Logins outside of a URL, each after the text that it cannot do without.
_LOGINS = (
    ("://", _USER),
    ("@tcp(", pattern(r"""\w:(?P<password>[^\s"]{1,128})@tcp\(""")),
    ("curl ", pattern(r"""curl [^\n|;]{0,200}?(?:-u|--user) ["']?[\w.@-]{1,80}:(?P<password>[^\s"']+)""")),
)
_QUERY = pattern(r"""://[^\s"'?]*\?([^\s"']*[^\s"':,.)])""")
_PARAMETER = pattern(r"(?:^|&)(?:(?P<name>[\w.\[\]-]+)=)?(?P<value>[^&]+)")
_OPEN_PARAMETERS = frozenset({"ref", "depth", "archive", "version", "api-version", "sslmode", "checksum", "comp"})
_ADDRESS_SETTING = pattern(r"(?:^|_)(?:address|source|conn_str|endpoint)$", re.IGNORECASE)


@lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    if name == "Pwd":  # of a connection string. A shell's `PWD` is a directory
        return True
    name = snake_case(name)
    return bool(_NAME.search(name)) and not _NOT_CREDENTIALS.search(name)


@lru_cache(maxsize=4096)
def is_credential_value(text: str) -> bool:
    """Under a credential's name there may also stand a switch, or where the credential is kept."""
    return text.lower() not in _SWITCHES and not _is_pointer(text)


def _is_pointer(text: str) -> bool:
    return text.startswith(_REFERENCES) or (text.startswith(("arn:", "projects/", "/")) and is_identifier(text))


def is_credential_map(name: str, value: Any) -> bool:
    """Such as `passwords`, by user."""
    return type(value) is dict and bool(_MAP_NAME.search(name)) and all(type(each) is str for each in value.values())


def credential_texts(name: str, value: Any) -> list[str]:
    """What stands under one of `credential_keys`."""
    members = value.values() if is_credential_map(name, value) else value if type(value) is list else (value,)
    return [text for text in members if type(text) is str and is_credential_value(text)]


def credential_keys(mapping: dict[str, Any]) -> tuple[str, ...]:
    """Those named as credentials, and the `value` beside such a `name`, as in a container's environment."""
    keys, maps, pair = _credential_names(tuple(mapping))
    if maps:
        keys += tuple(name for name in maps if is_credential_map(name, mapping[name]))
    if "secret" in keys and _names_a_secret("secret", mapping["secret"]):
        keys = tuple(key for key in keys if key != "secret")
    if pair and isinstance(name := mapping[pair[0]], str) and is_credential_name(name):
        return (*keys, pair[1])
    return keys


@lru_cache(maxsize=1024)
def _credential_names(names: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, str] | None]:
    pairs = (pair for pair in _PAIRS if pair[0] in names and pair[1] in names)
    return tuple(filter(is_credential_name, names)), tuple(filter(_MAP_NAME.search, names)), next(pairs, None)


def may_assign(text: str) -> bool:
    """A quick test for `credential_spans`."""
    return "=" in text or ":" in text or "--" in text or "</" in text or " '" in text


def credential_spans(text: str) -> Iterator[Span]:
    """In a script, a document or a log: what is assigned to a credential's name, and the password of a URL."""
    for login in [login for sign, login in _LOGINS if sign in text]:
        yield from (found.span(found.lastgroup or 0) for found in login.finditer(text) if _is_given(found))
    if may_assign(text) and _STEM.search(text):
        yield from (found.span(1) for found in _PRIVATE_KEY.finditer(text))
        for setting in (*_SETTINGS, *(each for sign, each in _OTHER_SETTINGS if sign in text)):
            yield from (found.span(found.lastgroup or 0) for found in setting.finditer(text) if _is_credential(found))


def query_spans(text: str) -> Iterator[Span]:
    """The values in each URL's query, where signed addresses keep their credentials under any name."""
    for query in _QUERY.finditer(text) if "?" in text else ():
        for found in _PARAMETER.finditer(query[1]):
            if found["name"] not in _OPEN_PARAMETERS and not _NO_VALUE.match(found["value"]):
                yield query.start(1) + found.start("value"), query.start(1) + found.end("value")


def address_secrets(address: str) -> Iterator[str]:
    """Of a backend's or a module's address. An error about a password with `/` or `#` in it quotes it in pieces."""
    for found in filter(_is_given, _USER.finditer(address)):
        password = found[found.lastgroup or 0]
        yield from {password, unquote(password), *(part for part in re.split("[/#?@:]", password) if len(part) > 2)}
    for start, end in query_spans(address):
        if end - start >= 8:
            yield from {address[start:end], unquote(address[start:end])}


def issued_tokens(code: str) -> list[str]:
    return _ISSUED.findall(code) if any(sign in code for sign in _ISSUERS) else []


def written_credentials(code: str) -> Iterator[tuple[str, bool]]:
    """Those that stand in code as literals, and whether each is part of an address."""
    yield from ((found["double"], False) for found in _LISTED_ARGUMENT.finditer(code) if _is_credential(found))
    for found in _LITERAL.finditer(code) if "://" in code or _STEM.search(code) else ():
        literal = found[found.lastgroup or 0]
        if _is_credential(found):
            yield literal, False
        if "://" in literal and (_ADDRESS_SETTING.search(found["name"]) or _USER.search(literal)):
            yield from ((secret, True) for secret in address_secrets(literal))


def _names_a_secret(name: str, value: Any) -> bool:
    return name == "secret" and isinstance(value, str) and _SECRETS_NAME.fullmatch(value) is not None


def _is_given(found: re.Match[str]) -> bool:
    return not _NO_VALUE.match(found[found.lastgroup or 0])


def _is_credential(found: re.Match[str]) -> bool:
    name, value = found["name"], found[found.lastgroup or 0]
    return (
        is_credential_name(name)
        and _is_given(found)
        and is_credential_value(value)
        and not _names_a_secret(name, value)
    )
