import pytest
from hypothesis import given
from hypothesis import strategies as st

from ghapp.model.notice import Notice
from ghapp.policy.commands import Command, NearMiss, parse, resolve
from ghapp.render import notices

KEYED = 'module.a["x y"].aws_db_instance.main["b\\"c"]'


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("/plan", Command(verb="plan")),
        ("\r\n\r\n  /APPLY  a   b \r\n", Command(verb="apply", names=("a", "b"))),
        ("Looks right.\n/apply a, b,a", Command(verb="apply", names=("a", "b"))),
        ("> the plan\n\n/apply\xa0`live/db`", Command(verb="apply", names=("live/db",))),
        ('/plan "my stack"', Command(verb="plan", names=("my stack",))),
        (f"/apply --allow {KEYED} --Allow=a.b", Command(verb="apply", allow=(KEYED, "a.b"))),
        (f"/apply --allow '{KEYED}'", Command(verb="apply", allow=(KEYED,))),
        ("/apply \u2014allow a.b[\u201ck\u201d]", Command(verb="apply", allow=('a.b["k"]',))),
        ("/apply --allow-limits a", Command(verb="apply", names=("a",), allow_limits=True)),
        ("/apply a --emergency it's --down", Command(verb="apply", names=("a",), emergency="it's --down")),
        ("/plan a --replace x.y", Command(verb="plan", names=("a",), replace=("x.y",))),
        ("/unlock a --state 12-ab", Command(verb="unlock", names=("a",), lock_id="12-ab")),
        ("/plan a --target=x.y --no-refresh", Command(verb="plan", names=("a",), targets=("x.y",), refresh=False)),
        (f'/import a {KEYED} "-i d,e"', Command(verb="import", names=("a",), address=KEYED, import_id="-i d,e")),
        ("/forget a module.m", Command(verb="forget", names=("a",), address="module.m")),
        ("/plan a -target=module.m[0]", Command(verb="plan", names=("a",), targets=("module.m[0]",))),
        ("atlantis plan -d a -- -target=x.y", NearMiss("/plan a --target x.y", of_atlantis=True)),
        ("`/apply a`", NearMiss("/apply a")),
        ("Atlantis apply -d live/a", NearMiss("/apply live/a", of_atlantis=True)),
    ],
)
def test_command_is_read_as_it_was_meant(body, command):
    assert parse(body) == command


@pytest.mark.parametrize(
    "body",
    [
        "Please /apply",
        "/applying",
        "/apply-all",
        "/deploy",
        "> /apply",
        "> quoted\n/apply",
        "- /apply",
        "    /apply",
        "```\n/apply\n```",
        "~~~\r\n/apply",
        "Type `\n/apply\n` next",
        "<!--\n/apply\n-->",
        "<blockquote>\n\n/apply\n\n</blockquote>",
    ],
)
def test_what_is_not_said_as_a_command_does_nothing(body):
    assert parse(body) is None


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("/plan\n/apply", "several commands"),
        ("/apply --force", "no option"),
        ("/apply --allow-limits=no", "no option"),
        ("/plan --allow a.b", "no option"),
        ("/apply --allow", "needs a value"),
        ("/apply --allow --allow-limits", "needs a value"),
        ("/apply --emergency", "needs a value"),
        ("/destroy", "which component"),
        ("/unlock --state 1", "which component"),
        ("/plan " + "a " * 20_000, "longer than"),
    ],
)
def test_mistake_is_answered(body, said):
    assert said in notices.text(parse(body))


@given(st.sampled_from(["/plan", "/apply", "/unlock", "/destroy"]), st.text(alphabet="ab -=\"'`[]\\,\t\n>;$()—"))
def test_any_text_gives_a_command_or_an_answer_and_quoting_silences_it(verb, rest):
    body = f"{verb} {rest}"
    parsed = parse(body)
    if isinstance(parsed, Notice):
        assert notices.markdown(parsed)
    elif parsed:
        assert parsed.verb == verb[1:]
        assert parsed == parse(f"\r\n{verb.upper()} {rest}\n\n".replace("\n", "\r\n"))
    assert parse("".join(f"> {line}\n" for line in body.split("\n"))) is None
    assert parse(f"~~~\n{body}\n~~~") is None


def test_names_ignore_case_unless_it_tells_two_apart():
    assert resolve(["./Live/DB/"], {"live/db": "live/db"}) == ("live/db",)
    assert resolve(["DB"], {"db": "db", "DB": "DB"}) == ("DB",)
    assert resolve(["Db"], {"db": "db", "DB": "DB"}).code == "commands.unknown_component"


@pytest.mark.parametrize(
    "body", ["/import a x.y", "/import a data.x.y id", "/forget a x.y[0]", "/forget a x.y}", "/plan a --target 'x y'"]
)
def test_address_that_the_engine_could_not_read_is_refused(body):
    assert parse(body).code in ("commands.usage", "commands.bad_address")


def test_directory_or_glob_means_the_pull_requests_own_components():
    paths = {name: name for name in ("live/dev/a", "live/dev/b", "live/dev2/a")}
    assert resolve(["live/dev/"], paths) == ("live/dev/a", "live/dev/b")
    assert resolve(["live/*/a"], paths, preferred=["live/dev2/a"]) == ("live/dev2/a",)
