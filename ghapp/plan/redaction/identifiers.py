"""Knows an identifier by its shape, or by the name that it goes under."""

import ipaddress
import re
from collections.abc import Iterator
from functools import lru_cache

from ghapp.plan.redaction.patterns import pattern
from ghapp.plan.redaction.words import WORD, Span, blank, is_generated

_REST = r"""[^\s"'`,;<>\\()\[\]?&]"""
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_DOMAINS = "com|net|org|io|dev|app|cloud|co|ai|aws|goog|ms|gov|edu|info|biz|tech|internal|local|example|test|arpa|svc"
_COUNTRIES = "uk|de|fr|nl|eu|us|ca|au|nz|jp|cn|in|br|ch|se|no|dk|fi|es|it|pl|ie|be|at|cz|kr|sg|za|mx|me|sh"
_HOST = rf"(?:[A-Za-z0-9_*-]{{1,63}}\.){{1,10}}(?:{_DOMAINS}|{_COUNTRIES})"
_AWS_PREFIXES = (
    "i|ami|vol|snap|vpc|subnet|sg|sgr|igw|eigw|nat|rtb|rtbassoc|acl|aclassoc|eni|eni-attach|eipalloc|eipassoc|dopt|pcx"
    "|pl|vpce|vpce-svc|vgw|cgw|vpn|tgw|tgw-attach|tgw-rtb|lt|fs|fsap|fsmt|fl|ipam|ipam-pool|ipam-scope|vpc-cidr-assoc"
    "|subnet-cidr-assoc|cvpn-endpoint|rslvr-rr|rslvr-in|rslvr-out"
)
_COMPASS = "(?:north|south|east|west|central){1,3}"
_AZURE_PLACES = (
    "us|europe|asia|uk|india|australia|brazil|canada|france|germany|japan|korea|norway|sweden|switzerland|uae|italy"
    "|southafrica|poland|qatar|israel|spain|mexico|newzealand|china"
)
_REGISTRIES = (
    r"\d{12}\.dkr\.ecr\.[a-z0-9-]+\.amazonaws\.com|public\.ecr\.aws|[a-z0-9]{1,50}\.azurecr\.io|(?:[a-z]{2,4}\.)?gcr\.io"
    r"|[a-z0-9-]{1,40}\.pkg\.dev|(?:ghcr|docker|quay)\.io"
)
# That IAM actions begin with.
_VERBS = (
    "Get|List|Describe|Put|Create|Delete|Update|Modify|Attach|Detach|Assume|Pass|Invoke|Send|Receive|Start|Stop|Run"
    "|Terminate|Tag|Untag|Batch|Authorize|Revoke|Generate|Set|Add|Remove|Register|Enable|Disable"
)
_SHAPES = (
    rf"arn:aws[\w-]*:[\w*-]+:[\w*-]*:[\w*-]*:{_REST}*",
    rf"(?:{_AWS_PREFIXES})-(?:[0-9a-f]{{17}}|[0-9a-f]{{8}})",
    r"o-[a-z0-9]{10}|ou-[a-z0-9]{4}-[a-z0-9]{8}|(?:db|cluster)-[A-Z0-9]{26}|A[GINR][DOP]A[A-Z0-9]{16,17}",
    rf"(?:{_REGISTRIES})/[a-z0-9._/-]+(?::[\w.-]+)?(?:@sha256:[0-9a-f]{{64}})?",
    r"sqs\.[a-z0-9-]+\.amazonaws\.com/\d{12}/[\w.-]+",
    rf"[a-z][a-z0-9-]{{1,30}}:(?:(?:{_VERBS})(?:[A-Z]{{1,4}}[a-z]+)+|Query|Scan|Publish|Encrypt|Decrypt)",
    r"\d{12}",
    rf"/(?i:subscriptions)/{_UUID}(?:[/|]{_REST}*)?|/providers/Microsoft\.{_REST}+",
    rf"(?:projects|organizations|folders|billingAccounts|roles)/{_REST}+",
    rf"(?:[\w.+-]{{1,64}}@)?{_HOST}",
    rf"(?:[a-z]{{2}}(?:-gov)?-{_COMPASS}-\d[a-z]?|[a-z]{{2,12}}-{_COMPASS}\d{{1,2}}(?:-[a-z])?|[a-z]{{3,5}}\d-az\d)",
    rf"(?:{_COMPASS}(?:{_AZURE_PLACES})|(?:{_AZURE_PLACES}){_COMPASS})\d?",
    r"(?P<address>\d{1,3}(?:\.\d{1,3}){3}|(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4})(?:/\d{1,3})?",
    r"""(?i:(?:request|host|correlation|tracking|trace|activity)[ _-]?id)["']?[:= ]{1,3}["']?(?P<request>[\w+/=-]+)""",
    rf"""(?i:(?<!secret.)(?<!session.)id|client|tenant|subscription|principal)["':= (]{{1,12}}(?P<named>{_UUID})""",
)
_IDENTIFIER = pattern(rf"(?<![A-Za-z0-9])(?:{'|'.join(_SHAPES)})(?![A-Za-z0-9])")
_TIME = pattern(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
    r"|20\d\d[01]\d[0-3]\d[0-2]\d{9}0000[\da-f]{4}"  # what a provider adds to a `name_prefix`
    r"|\b[12]\d{18}\b"  # nanoseconds since 1970
)
_LONGEST_SUFFIX = 11  # of mixed case, such as Secrets Manager adds to a name

_ID_NAMES = pattern(
    r"(?:^|_)(?:ids?|arns?|ami|guid|self_link|etag|hash|checksum|md5|sha\d*|base64sha\d+|fingerprint|thumbprints?"
    r"|thumbprint_list|digest|filename|fqdn|dns_name|identifiers|serial_number|project_number|image)$"
)
_NOT_IDS = pattern(r"(?:secret|session|external|pass\w*|token|access_key)_(?:ids?|hash)$")
_LABEL_NAMES = pattern(
    r"(?:^|_)(?:regions?|locations?|zones?|project|account|subscription|organi[sz]ation|org|role|profile|host"
    r"|hostname|domain|endpoint|bucket|cluster|namespace|environment|env|stage|workspace|type|size|sku|tier|class"
    r"|family|group|(?<=_)names?)$"
)
_RELEASE_NAMES = pattern(r"(?:^|_)(?:version|tag|commit|revision|release|branch)$")
_COMMIT = pattern(r"\b(?:g?[0-9a-f]{7,12}|[0-9a-f]{40})\b")
_LOGIN = pattern(r"[\w.-]*:(?!aws)\S+@(?!sha256:)")  # `user:password@host`
_SSH_KEY = pattern(r"(?:ssh|ecdsa)-[a-z0-9-]+ AAAA[A-Za-z0-9+/]+=*")
_CAMEL_HUMP = pattern(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")


def identifiers(text: str) -> Iterator[Span]:
    """A name inside an ARN or a host is free text, so one that holds something like a token does not count."""
    for found in _IDENTIFIER.finditer(text):
        if found.lastgroup in ("request", "named"):
            yield found.span(found.lastgroup)
        elif _address(found["address"]) if found["address"] else not any(map(_is_token, WORD.findall(found[0]))):
            yield found.span()


def has_public_address(text: str) -> bool:
    addresses = (_address(found["address"]) for found in _IDENTIFIER.finditer(text) if found["address"])
    return any(address and address.is_global for address in addresses)


def without_identifiers(text: str) -> str:
    text = without_times(text)
    return blank(text, identifiers(text), " ")


def without_times(text: str) -> str:
    return _TIME.sub(" ", text)


def is_identifier(text: str) -> bool:
    return bool(text) and not WORD.search(without_identifiers(text).removeprefix("https:")) and bool(WORD.search(text))


def is_uuid(text: str) -> bool:
    return re.fullmatch(_UUID, text) is not None


def is_plain(text: str) -> bool:
    """Made of identifiers, and of words that people would write."""
    return not any(map(is_generated, WORD.findall(text))) or not any(
        map(is_generated, WORD.findall(without_identifiers(text)))
    )


def is_named_identifier(name: str, text: str) -> bool:
    """Such as any one word under `tenant_id`, or a plain one under `project`."""
    name = snake_case(name)
    if _SSH_KEY.fullmatch(text) or ("public_key" in name and text.startswith(("ssh-", "ecdsa-"))):
        return True
    if len(text) > 256 or len(text.split()) > 3 or _LOGIN.match(text):
        return False
    if _ID_NAMES.search(name):
        return not _NOT_IDS.search(name)
    if _RELEASE_NAMES.search(name):
        return is_plain(_COMMIT.sub(" ", text))
    return bool(_LABEL_NAMES.search(name)) and is_plain(text)


def is_field_name(key: str) -> bool:
    """Such as `project` or `vpc_id`, which as a map's key is no data."""
    return is_named_identifier(key, "") and key.isidentifier() and key.islower() and is_plain(key)


@lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    return _CAMEL_HUMP.sub("_", name).lower()


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def _is_token(word: str) -> bool:
    return len(word) > _LONGEST_SUFFIX and word not in (word.lower(), word.upper()) and is_generated(word)
