"""The schema check is the only defence against code that works on the stand-in alone, so it must be able to fail."""

import json
from dataclasses import replace

import pytest
import requests

from tests.support import openapi
from tests.support.hub import app_jwt, validated_hub


@pytest.fixture
def exchange(hub, pull, client):
    """One that has already passed, so that remembering it must not let its neighbours through."""
    client.comment(1, "hello")
    assert openapi.exchange_problems(hub.requests[-1]) == []
    return hub.requests[-1]


def test_wrong_requests_are_caught(exchange):
    comments = "/api/v3/repos/acme/infra/issues/1/comments"
    for change, complaint in [
        ({"path": comments + "s"}, "no such operation"),
        ({"method": "PUT"}, "no such operation"),
        ({"query": {"colour": "red"}}, "no parameter colour"),
        ({"method": "GET", "query": {"per_page": "many"}}, "parameter per_page"),
        ({"body": b""}, "needs a body"),
        ({"body": b'{"body": 1}'}, "not of type 'string'"),
        ({"body": b'{"body": "hello", "bodies": 1}'}, "unknown field bodies"),
    ]:
        assert complaint in openapi.exchange_problems(replace(exchange, **change))[0]


def test_wrong_responses_are_caught(exchange):
    answer = json.loads(exchange.response)
    for wrong, complaint in [
        ({**answer, "id": "1"}, "$.id"),
        ({**answer, "author_association": "FRIEND"}, "$.author_association"),
        ({key: value for key, value in answer.items() if key != "created_at"}, "'created_at' is a required"),
    ]:
        assert complaint in openapi.exchange_problems(replace(exchange, response=json.dumps(wrong).encode()))[0]
    assert "never answers" in openapi.exchange_problems(replace(exchange, status=200))[0]


def test_wrong_graphql_is_caught(exchange):
    query = '{ repository(owner: "acme", name: "infra") { pullRequest(number: "1") { reviewDecision } } }'
    wrong = replace(exchange, path="/api/graphql", body=json.dumps({"query": query}).encode())
    assert "Int cannot represent" in openapi.exchange_problems(wrong)[0]


def test_wrong_webhooks_are_caught(hub, pull):
    payload = hub.deliveries.last("pull_request").payload
    assert openapi.webhook_problems("pull_request", payload) == []
    assert "no such event" in openapi.webhook_problems("pull_request", {**payload, "action": "begun"})[0]
    wrong = {**payload, "pull_request": {**payload["pull_request"], "state": "merged"}}
    assert "$.pull_request.state" in openapi.webhook_problems("pull_request", wrong)[0]


def test_call_that_the_stand_in_does_not_serve_fails_the_test(tmp_path):
    with pytest.raises(NotImplementedError, match="GET /api/v3/meta"), validated_hub(tmp_path) as hub:
        requests.get(f"{hub.api_url}/meta")


def test_validated_hub_fails_the_test_that_used_it(tmp_path):
    with pytest.raises(AssertionError, match="no parameter verbose"), validated_hub(tmp_path) as hub:
        requests.get(f"{hub.api_url}/app?verbose=1", headers={"Authorization": f"Bearer {app_jwt(hub)}"})
