"""What the engine, its providers and hooks may see of Planpost's own environment."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase

from ghapp.model.errors import PlanpostError

TRUST_STORES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE"),
)
_ALLOWED = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *TRUST_STORES,
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "LC_*", "TZ", "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
    *("TF_CLI_CONFIG_FILE", "TF_REGISTRY_CLIENT_TIMEOUT", "TF_REGISTRY_DISCOVERY_RETRY"),
    *("CHECKPOINT_DISABLE", "AWS_EC2_METADATA_DISABLED"),
)
# These would change what a command does, or where it keeps things, behind Planpost's back.
_STEERING = (
    *("TF_CLI_ARGS", "TF_CLI_ARGS_*", "TF_WORKSPACE", "TF_DATA_DIR", "TF_REATTACH_PROVIDERS", "TF_INPUT"),
    *("TF_PLUGIN_CACHE_*", "TF_LOG", "TF_LOG_*", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"),
)
# ACTIONS_ID_TOKEN_REQUEST_* and GITHUB_TOKEN stay: a workflow sets those on purpose, for its providers.
_PRIVATE = (
    *("PLANPOST_*", "INPUT_*", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_RUNTIME_URL", "ACTIONS_CACHE_URL"),
    *("ACTIONS_RESULTS_URL", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"),
    "OTEL_*",
)


def whole_number(setting: str, default: int, least: int = 0) -> int:
    text = os.environ.get(setting, "").strip() or str(default)
    if not text.isdecimal() or int(text) < least:
        raise PlanpostError(f'{setting} must be a whole number, {least} or more, not "{text}".')
    return int(text)


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def allow_listed(environ: Mapping[str, str]) -> dict[str, str]:
    """For the App: what tools need in order to run, and no credential."""
    return {name: value for name, value in environ.items() if matches(name, _ALLOWED)}


def inherited(environ: Mapping[str, str]) -> dict[str, str]:
    """For the command line and the Action: everything but Planpost's settings and the runner's own tokens."""
    return {name: value for name, value in unsteered(environ).items() if not matches(name, _PRIVATE)}


def unsteered(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if not matches(name, _STEERING)}
