"""Writes the Enterprise Server copies of the Action and its example: python -m tests.action.enterprise_server

A runner fetches every action that another one uses, whatever its `if`, so one file cannot serve both kinds of GitHub.
"""

import re

from tests.support.action import EXAMPLE, ROOT


def edited(text, *replacements):
    for pattern, replacement in replacements:
        text, count = re.subn(pattern, replacement, text)
        assert count, pattern
    return text


def action():
    return edited(
        (ROOT / "action.yml").read_text(),
        (r"\A", "# Made from ../action.yml by `python -m tests.action.enterprise_server`.\n"),
        (r"github.action_path }}", r"\g<0>/.."),
        (r"upload-artifact@.*", "upload-artifact@v3"),
    )


def example():
    text = EXAMPLE.read_text()
    condition = " ".join(re.search(r"    if: >-\n((?:      .*\n)+)", text)[1].split())
    return edited(
        text,
        (r"\A", "# For GitHub Enterprise Server, which has no `queue: max` and only v3 of upload-artifact.\n"),
        ("OWNER/planpost@", "OWNER/planpost/enterprise-server@"),
        (
            r"# One run at a time.*\nconcurrency:\n  group: (.*)\n  queue: max\n",
            "# One run at a time for each pull request. A newer run takes a waiting one's place,\n"
            "# so those that will be skipped wait apart.\n"
            f"concurrency:\n  group: >-\n    \\1-${{{{ ({condition}) && 'work' || github.run_id }}}}\n",
        ),
        (
            r"    runs-on: .*\n(    environment: .*\n)    # One apply.*\n    concurrency:\n.*\n.*\n",
            "    # Give exactly one runner this label, since holds depend on one apply at a time.\n"
            "    runs-on: [self-hosted, planpost-apply]\n\\1",
        ),
        ("runs-on: ubuntu-latest", "runs-on: [self-hosted, planpost-plan]"),
    )


COPIES = {ROOT / "enterprise-server" / "action.yml": action, EXAMPLE.with_name("enterprise-server.yml"): example}

if __name__ == "__main__":
    for path, content in COPIES.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(content())
