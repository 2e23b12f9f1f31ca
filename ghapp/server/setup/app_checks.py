"""What `planpost doctor` checks on GitHub. Nothing there is changed."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from ghapp.github.api import Api, Refused, Unavailable, web_url
from ghapp.github.app import App
from ghapp.github.permissions import EVENTS, OPTIONAL_PERMISSIONS, PERMISSIONS
from ghapp.server.settings import Settings
from ghapp.server.setup.findings import Finding, fine, problem, warning
from ghapp.server.setup.manifest import WEBHOOK_PATH

LEVELS = ("none", "read", "write", "admin")
RECENT = 100
# GitHub sends these to every App that may write checks.
AUTOMATIC_EVENTS = ("check_run", "check_suite")


class AppChecks:
    """The other checks can run once `key` has filled `registered`."""

    def __init__(self, settings: Settings) -> None:
        self.registered: Mapping[str, Any] = {}
        self._settings = settings
        self._app = App(settings.api_url, settings.app_id, settings.private_key)

    @property
    def _page(self) -> str:
        """Where the App's owner changes it."""
        owner = self.registered["owner"]
        account = {"Organization": f"/organizations/{owner.get('login')}", "User": ""}.get(
            owner.get("type"), f"/enterprises/{owner.get('slug')}"
        )
        return f"{web_url(self._settings.api_url)}{account}/settings/apps/{self.registered['slug']}"

    def key(self) -> Iterator[Finding]:
        try:
            self.registered = self._app.api.get("/app")
        except Unavailable as error:
            yield problem(f"{error}.", "Check PLANPOST_GITHUB_URL and this machine's network, or try again later.")
        except Refused as error:
            yield problem(
                f"{error}.",
                "Check that PLANPOST_APP_ID and the private key belong to one App on the GitHub at "
                f"{self._settings.api_url}, and that this machine's clock is right.",
            )
        else:
            yield fine(f"GitHub accepts it for {self.registered['name']} (App {self.registered['id']}).")

    def permissions(self) -> Iterator[Finding]:
        held = self.registered["permissions"]
        if missing := _beyond(PERMISSIONS, held):
            yield problem(f"The App lacks {missing}.", f"Add that at {self._page}/permissions")
        usable = PERMISSIONS | {name: level for each in OPTIONAL_PERMISSIONS.values() for name, level in each.items()}
        if surplus := _beyond(held, usable):
            yield warning(f"Planpost has no use for {surplus}.", f"Remove that at {self._page}/permissions")
        absent = (
            f" `{setting}` would also need {extra}."
            for setting, needs in OPTIONAL_PERMISSIONS.items()
            if (extra := _beyond(needs, held))
        )
        yield fine("The App has what it needs." + "".join(absent))

    def events(self) -> Iterator[Finding]:
        if missing := _unsubscribed(self.registered["events"]):
            yield problem(f"The App is not sent {', '.join(missing)}.", f"Subscribe at {self._page}/permissions")
        yield fine("The App is sent all that it needs.")

    def installations(self) -> Iterator[Finding]:
        owners = {entry.partition("/")[0] for entry in self._settings.repositories}
        reachable: list[str] = []
        for installation in self._app.api.pages("/app/installations"):
            owner = (installation["account"] or {}).get("login", "")
            if owner.lower() not in owners:
                continue
            if installation["suspended_at"]:
                yield problem(f"{owner} has suspended the App.", f"Unsuspend it at {installation['html_url']}")
                continue
            if pending := self._unaccepted(installation):
                yield problem(f"{owner} has not accepted {pending}.", f"Accept that at {installation['html_url']}")
            listing = Api(self._settings.api_url, self._app.for_listing(installation["id"]))
            reachable += [each["full_name"] for each in listing.pages("/installation/repositories", "repositories")]
        served = sum(map(self._settings.serves, reachable))
        for entry in self._settings.repositories:
            if not any(map(replace(self._settings, repositories=(entry,)).serves, reachable)):
                yield (warning if served else problem)(
                    f"The App can reach no repository in {entry}.",
                    f"Correct PLANPOST_REPOSITORIES, or install it at {self.registered['html_url']}/installations/new",
                )
        yield fine(f"{served} {'repository is' if served == 1 else 'repositories are'} installed and listed.")

    def _unaccepted(self, installation: Mapping[str, Any]) -> str:
        held = self.registered["permissions"]
        # An organisation's permission means nothing on a person's account.
        personal = installation["target_type"] == "User"
        asked = {name: held[name] for name in PERMISSIONS if name in held and not (personal and name == "members")}
        events = [event for event in _unsubscribed(installation["events"]) if event in self.registered["events"]]
        return ", ".join(filter(None, [_beyond(asked, installation["permissions"]), *events]))

    def webhook(self) -> Iterator[Finding]:
        hook, public_url = self._app.api.find("/app/hook/config") or {}, self._settings.public_url
        url, expected = hook.get("url"), (public_url or "https://HOST") + WEBHOOK_PATH
        if not url:
            yield problem("The App has no active webhook.", f"Set it to {expected} at {self._page}")
            return
        if public_url and url != expected:
            # A relay or a separate public host is a fair reason, and `deliveries` tells whether it works.
            yield warning(f"Events go to {url}, not {expected}.", f"Unless you meant that, change it at {self._page}")
        if not hook.get("secret"):
            yield problem("It has no secret.", f"Enter PLANPOST_WEBHOOK_SECRET's value at {self._page}")
        if str(hook.get("insecure_ssl")) == "1":
            yield warning("GitHub does not check its certificate.", f"Enable SSL verification at {self._page}")
        yield fine(f"Events go to {url}")

    def deliveries(self) -> Iterator[Finding]:
        attempts = list(islice(self._app.api.pages("/app/hook/deliveries"), RECENT))
        delivered = {attempt["guid"] for attempt in attempts if 200 <= attempt["status_code"] < 300}
        failed = {attempt["guid"] for attempt in attempts} - delivered
        redeliver = f"redeliver at {self._page}/advanced"
        if not attempts:
            yield warning("GitHub has sent nothing lately.", "Push to a repository, and run this again.")
        elif not 200 <= (newest := attempts[0])["status_code"] < 300:
            yield problem(
                f"The last one, at {newest['delivered_at']}, failed: {newest['status']}.",
                f"{self._delivery_remedy(newest['status_code'])} Then push, or {redeliver}",
            )
        elif failed:
            yield warning(
                f"The last one arrived, but {len(failed)} of the last {len(failed | delivered)} did not.",
                f"A running worker asks again for those that found Planpost down. For others, {redeliver}",
            )
        yield fine(f"The last {len(delivered)} arrived." if len(delivered) > 1 else "The last one arrived.")

    def _delivery_remedy(self, status: int) -> str:
        if status == 401:
            return f"At {self._page}, enter PLANPOST_WEBHOOK_SECRET's value as the webhook's secret."
        if 300 <= status < 500:
            return f"Make the webhook's address lead to Planpost's {WEBHOOK_PATH}, with no redirect or sign-in."
        if status in (500, 503):
            return "Planpost could not store it, or is behind a proxy and down: check its log, database and disk."
        return "Start `planpost serve`, and check that GitHub can reach it and trusts its certificate."


def _beyond(wanted: Mapping[str, str], held: Mapping[str, str]) -> str:
    """The permissions in `wanted` that `held` does not cover."""
    short = (name for name, level in wanted.items() if LEVELS.index(level) > LEVELS.index(held.get(name, "none")))
    return ", ".join(f"{name}: {wanted[name]}" for name in short)


def _unsubscribed(events: list[str]) -> list[str]:
    return [event for event in EVENTS if event not in (*events, *AUTOMATIC_EVENTS)]
