"""Whose credentials a plan was made with, as far as its code has asked."""

from collections.abc import Iterator

from ghapp.plan.document import Plan, decode

_SOURCES = {
    "aws_caller_identity": ("arn", "user_id"),
    "aws_iam_session_context": ("issuer_arn", "issuer_id", "issuer_name", "session_name"),
    "azurerm_client_config": ("client_id", "object_id"),
    "azuread_client_config": ("client_id", "object_id"),
    "google_client_openid_userinfo": ("email",),
    "google_client_config": ("access_token",),
}


def caller_names(plan: Plan) -> Iterator[str]:
    for stored in plan.state_resources():
        if stored.type in _SOURCES and isinstance(values := decode(stored.values), dict):
            yield from (name for attribute in _SOURCES[stored.type] if isinstance(name := values.get(attribute), str))
