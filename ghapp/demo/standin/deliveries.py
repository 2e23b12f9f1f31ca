"""Signed webhooks: sent in order from one thread, unless held back."""

from __future__ import annotations

import hmac
import json
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import requests

from ghapp.demo.standin.records import Json

if TYPE_CHECKING:
    from ghapp.demo.standin.hub import StandIn

TIME_LIMIT = 10


@dataclass(eq=False, kw_only=True)
class Delivery:
    event: str
    payload: Json = field(repr=False)
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def action(self) -> str | None:
        return self.payload.get("action")

    @property
    def body(self) -> bytes:
        return json.dumps(self.payload, ensure_ascii=False, separators=(",", ":")).encode()

    def headers(self, secret: str) -> dict[str, str]:
        return {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/standin",
            "X-GitHub-Delivery": self.guid,
            "X-GitHub-Event": self.event,
            "X-Hub-Signature": "sha1=" + hmac.new(secret.encode(), self.body, "sha1").hexdigest(),
            "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), self.body, "sha256").hexdigest(),
        }


@dataclass(frozen=True, kw_only=True)
class Attempt:
    id: int
    delivery: Delivery = field(repr=False)
    delivered_at: int
    redelivery: bool
    duration: float
    status_code: int
    status: str


class Deliveries:
    def __init__(self, hub: StandIn) -> None:
        self.all: list[Delivery] = []  # every event, sent or not
        self.held: list[Delivery] = []
        self.attempts: list[Attempt] = []  # what GitHub lists, oldest first
        self._hub = hub
        self._holding = False
        self._closed = threading.Event()
        self._sender = ThreadPoolExecutor(1, "standin-webhooks")

    def named(self, event: str, action: str | None = None) -> list[Delivery]:
        return [each for each in self.all if each.event == event and action in (None, each.action)]

    def last(self, event: str, action: str | None = None) -> Delivery:
        return self.named(event, action)[-1]

    def hold(self) -> None:
        """Keeps new deliveries in `held` until `release()`, `drop()` or `fail()` is called without arguments."""
        self._holding = True

    def release(self, *deliveries: Delivery) -> list[Attempt]:
        """Sends these in the order given, or all that are held, and waits for the answers."""
        return [self.send(delivery) for delivery in self._take(deliveries)]

    def drop(self, *deliveries: Delivery) -> None:
        """Loses these, or all that are held, without trace."""
        self._take(deliveries)

    def fail(self, *deliveries: Delivery) -> None:
        """Lists these, or all that are held, as failed, so that they can be redelivered."""
        for delivery in self._take(deliveries):
            self._record(delivery, 502, "failed to connect to host", 0)

    def repeat(self, delivery: Delivery, times: int = 1) -> list[Attempt]:
        return [self.send(delivery) for _ in range(times)]

    def flush(self) -> None:
        """Waits until everything on its way has been answered."""
        self._sender.submit(lambda: None).result()

    def send(self, delivery: Delivery) -> Attempt:
        """Posts it from this thread."""
        app, started = self._hub.app, time.monotonic()
        try:
            with requests.Session() as session:
                session.trust_env = False
                headers = delivery.headers(app.webhook_secret)
                code = session.post(
                    app.webhook_url or "", delivery.body, headers=headers, timeout=TIME_LIMIT, allow_redirects=False
                ).status_code
            status = "OK" if code < 300 else f"Invalid HTTP Response: {code}"
        except requests.Timeout:
            code, status = 504, "timed out"
        except requests.RequestException:
            code, status = 502, "failed to connect to host"
        return self._record(delivery, code, status, time.monotonic() - started)

    def add(self, delivery: Delivery, *, subscribed: bool) -> None:
        self.all.append(delivery)
        if subscribed and self._hub.app.webhook_url:
            self.enqueue(delivery)

    def enqueue(self, delivery: Delivery) -> None:
        if self._holding:
            self.held.append(delivery)
        elif not self._closed.is_set():
            self._sender.submit(self.send, delivery)

    def close(self) -> None:
        with self._hub.changing():
            self._closed.set()
        self._sender.shutdown(cancel_futures=True)

    def _take(self, chosen: tuple[Delivery, ...]) -> list[Delivery]:
        with self._hub.changing():
            taken = list(chosen or self.held)
            self.held = [each for each in self.held if each not in taken]
            self._holding = self._holding and bool(chosen)
            return taken

    def _record(self, delivery: Delivery, code: int, status: str, duration: float) -> Attempt:
        with self._hub.changing():
            attempt = Attempt(
                id=self._hub.next_id(),
                delivery=delivery,
                delivered_at=self._hub.clock.now(),
                redelivery=bool(delivery.attempts),
                duration=duration,
                status_code=code,
                status=status,
            )
            delivery.attempts.append(attempt)
            self.attempts.append(attempt)
            return attempt
