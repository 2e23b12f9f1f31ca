"""The GitHub stand-in, with its traffic checked against GitHub's own descriptions."""

import time
from contextlib import contextmanager

import jwt

from ghapp.demo.standin import StandIn
from tests.support import openapi


@contextmanager
def validated_hub(directory, **options):
    """A running stand-in. Leaving the block fails if it crashed, or if anything sent either way broke a schema."""
    with StandIn(directory, **options) as hub:
        yield hub
    if hub.crashes:
        raise hub.crashes[0]
    problems = openapi.problems(hub)
    assert not problems, "\n".join(problems)


def app_jwt(hub, **claims):
    now = int(time.time())
    return jwt.encode({"iat": now - 60, "exp": now + 540, "iss": str(hub.app_id), **claims}, hub.app.key, "RS256")
