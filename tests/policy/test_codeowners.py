import pytest

from ghapp.policy.codeowners import owners


@pytest.mark.parametrize(
    ("pattern", "covered", "other"),
    [
        ("*.tf", "live/db/main.tf", "main.tfvars"),
        ("/live/", "live/db/main.tf", "old/live/main.tf"),
        ("live/", "old/live/main.tf", "live"),
        ("live/*", "live/main.tf", "live/db/main.tf"),
        ("**/db", "live/db/deep/main.tf", "live/dbs/main.tf"),
        ("/main.tf", "main.tf", "live/main.tf"),
        (r"my\ root/", "my root/main.tf", "my/main.tf"),
    ],
)
def test_patterns(pattern, covered, other):
    text = f"# Owners\r\n\r\n{pattern}\t@one @acme/two # and a comment\r\n"
    assert (owners(text, [covered]), owners(text, [other])) == ({("@one", "@acme/two")}, set())


def test_last_match_wins_even_with_no_owner():
    text = "* @all\n/a/ @a\n/a/free/\n"
    assert [owners(text, [path]) for path in ("x", "a/x", "a/free/x")] == [{("@all",)}, {("@a",)}, set()]
