"""Checks the stand-in's traffic against GitHub's official descriptions, fetched from npm on first use."""

import fcntl
import os
import re
import subprocess
import tarfile
import tempfile
from functools import cache
from hashlib import sha256
from pathlib import Path

import msgspec
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from tests.support import tools

REST = "@octokit/openapi@24.0.0"
WEBHOOKS = "@octokit/openapi-webhooks@12.1.0"
GRAPHQL = "@octokit/graphql-schema@16.0.0"
# REST calls must suit both. Webhooks are checked against the first, since the second describes no `merge_group`.
PRODUCTS = ("api.github.com", "ghes-3.19")
PREFIX = "/api/v3"
# Any operation can give these, though few of their descriptions say so.
COMMON_ERRORS = {301, 307, 401, 403, 404, 422}
NOT_ON_ENTERPRISE_SERVER = re.compile("/stacks/|/merge-async")
PROSE = ("description", "example", "examples", "externalDocs", "x-github")

_passed = set()


def problems(hub):
    """Everything that the stand-in has received, answered or fired that the descriptions do not allow."""
    found = [problem for exchange in hub.requests for problem in exchange_problems(exchange)]
    found += [problem for each in hub.deliveries.all for problem in webhook_problems(each.event, each.payload)]
    return list(dict.fromkeys(found))


def exchange_problems(exchange):
    if exchange.path == "/api/graphql":
        return [f"{exchange}: {problem}" for problem in _graphql(msgspec.json.decode(exchange.body)["query"])]
    if not exchange.path.startswith(f"{PREFIX}/"):
        return []
    products = PRODUCTS[:1] if NOT_ON_ENTERPRISE_SERVER.search(exchange.path) else PRODUCTS
    return [f"{exchange} on {product}: {problem}" for product in products for problem in _rest(product, exchange)]


def webhook_problems(event, payload):
    name = "-".join(filter(None, [event, payload.get("action")])).replace("_", "-")
    description = _description(WEBHOOKS, PRODUCTS[0])
    if name not in description["webhooks"]:
        return [f"webhook {name}: there is no such event"]
    schema = description["webhooks"][name]["post"]["requestBody"]["content"]["application/json"]["schema"]
    return [f"webhook {name}: {problem}" for problem in _check(description, schema, payload, _shape(payload))]


@cache
def _graphql(query):
    """The schema takes seconds to load, so a query that has passed is remembered beside it."""
    directory = _package(GRAPHQL)
    passed = directory / f"passed-{sha256(query.encode()).hexdigest()}"
    if passed.exists():
        return []
    import graphql

    schema = graphql.build_schema((directory / "schema.graphql").read_text(), assume_valid=True, no_location=True)
    errors = [error.message for error in graphql.validate(schema, graphql.parse(query))]
    if not errors:
        passed.touch()
    return errors


def _rest(product, exchange):
    description = _description(REST, product)
    # Redirects lead to a repository's id, a form that the descriptions leave out.
    path = re.sub(r"^/repositories/\d+", "/repos/owner/name", exchange.path.removeprefix(PREFIX))
    operation = _operation(product, exchange.method.lower(), path)
    if operation is None:
        yield "there is no such operation"
        return
    yield from _query(description, operation, exchange.query)
    yield from _request_body(description, operation, exchange.body)
    if not exchange.injected:
        yield from _response(description, operation, exchange)


def _query(description, operation, query):
    parameters = (_resolve(description, each) for each in operation.get("parameters", ()))
    known = {each["name"]: each["schema"] for each in parameters if each["in"] == "query"}
    for name, text in query.items():
        if name not in known:
            yield f"there is no parameter {name}"
            continue
        value = int(text) if _resolve(description, known[name]).get("type") == "integer" and text.isdecimal() else text
        yield from (f"parameter {name}: {each}" for each in _check(description, known[name], value, value))


def _request_body(description, operation, body):
    expected = operation.get("requestBody")
    sent = msgspec.json.decode(body) if body else None
    if not expected or sent is None:
        if sent or (expected and expected.get("required")):
            yield "it takes no body" if sent else "it needs a body"
        return
    schema = expected["content"]["application/json"]["schema"]
    # A request's lengths and values matter, so only an identical one is skipped.
    yield from (f"request {each}" for each in _check(description, schema, sent, hash(body)))
    yield from (f"request has unknown field {each}" for each in _unknown(description, schema, sent))


def _unknown(description, schema, value):
    """GitHub ignores a misspelt field, and so do its schemas."""
    schema = _resolve(description, schema)
    if isinstance(value, list) and "items" in schema:
        for item in value:
            yield from _unknown(description, schema["items"], item)
    elif isinstance(value, dict) and "properties" in schema:
        for key, item in value.items():
            if key in schema["properties"]:
                yield from _unknown(description, schema["properties"][key], item)
            else:
                yield key


def _response(description, operation, exchange):
    expected = operation["responses"].get(str(exchange.status))
    if expected is None:
        if exchange.status not in COMMON_ERRORS:
            yield "it never answers with that status"
        return
    content = _resolve(description, expected).get("content", {}).get("application/json")
    if content and "schema" in content:
        answer = msgspec.json.decode(exchange.response)
        yield from (f"response {each}" for each in _check(description, content["schema"], answer, _shape(answer)))


def _check(description, schema, value, likeness):
    if (id(schema), likeness) in _passed:
        return []
    validator = Draft202012Validator({**schema, "components": description["components"]})
    error = best_match(validator.iter_errors(value))
    if error:
        return [f"{error.json_path}: {error.message[-300:]}"]
    _passed.add((id(schema), likeness))
    return []


def _shape(value, key=""):
    """Equal for values that a schema cannot tell apart: the same keys and types, and the same enumerated words."""
    if isinstance(value, dict):
        return frozenset((name, _shape(item, name)) for name, item in value.items())
    if isinstance(value, list):
        return list, frozenset(_shape(item, key) for item in value)
    word = isinstance(value, str) and key not in _FREE_TEXT and _WORD.fullmatch(value)
    return value if word else type(value)


_WORD = re.compile(r"[A-Za-z_]{1,24}|[+-]1")
_FREE_TEXT = {"body", "login", "message", "name", "ref", "summary", "text", "title"}


def _resolve(description, node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = description["components"][kind][name]
    return node


@cache
def _operation(product, method, path):
    for pattern, operation in _routes(product, method, path.split("/")[1]):
        if re.fullmatch(pattern, path):
            return operation
    return None


@cache
def _routes(product, method, first):
    """Patterns with fewer parameters come first, so that `issues/comments` is not read as an issue's number."""
    paths = _description(REST, product)["paths"]
    templates = [each for each in paths if each.split("/")[1] == first and method in paths[each]]
    templates.sort(key=lambda template: (template.count("{"), -len(template)))
    return [(re.sub(r"\{(\w+)\}", _parameter_pattern, each), paths[each][method]) for each in templates]


def _parameter_pattern(match):
    return r"\d+" if match[1].endswith(("_id", "_number")) else "[^/]+"


@cache
def _description(package, product):
    return msgspec.json.decode((_package(package) / f"{product}.json").read_bytes())


def _package(package):
    directory = tools.HOME / package.removeprefix("@").replace("/", "-").replace("@", "-")
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / ".complete").exists():
            _fetch(package, directory)
            (directory / ".complete").touch()
    return directory


def _fetch(package, directory):
    programs = tools.prefix("nodejs") / "bin"
    environment = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as scratch:
        command = [programs / "npm", "pack", "--silent", "--ignore-scripts", "--no-update-notifier", package]
        subprocess.run(command, cwd=scratch, env=environment, check=True, stdout=subprocess.DEVNULL)
        with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
            if package == GRAPHQL:
                (directory / "schema.graphql").write_bytes(archive.extractfile("package/schema.graphql").read())
                return
            for product in PRODUCTS:
                whole = msgspec.json.decode(archive.extractfile(f"package/generated/{product}.json").read())
                (directory / f"{product}.json").write_bytes(msgspec.json.encode(_as_json_schema(whole)))


def _as_json_schema(node, parent=""):
    """Without prose, and with OpenAPI 3.0's `nullable` spelt as JSON Schema, so that one validator reads both."""
    if isinstance(node, list):
        return [_as_json_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    if parent == "properties":
        return {name: _as_json_schema(schema) for name, schema in node.items()}
    kept = {key: _as_json_schema(item, key) for key, item in node.items() if key not in PROSE}
    # An installation's account is a user or an enterprise, but is described as both at once.
    if [each.get("$ref", "").rpartition("/")[2] for each in kept.get("allOf", ())] == ["simple-user", "enterprise"]:
        kept["anyOf"] = kept.pop("allOf")
    if kept.get("nullable") is True:
        demands = {key: kept.pop(key) for key in ("type", "enum", "allOf", "anyOf", "oneOf") if key in kept}
        kept |= {"if": {"type": "null"}, "else": demands}
    return kept
