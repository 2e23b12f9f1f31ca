"""What the App asks of GitHub."""

PERMISSIONS = {
    "actions": "read",  # workflows that a ruleset requires
    "checks": "write",
    "contents": "read",
    "issues": "write",  # comment events, and the drift issue
    "members": "read",  # apply.teams, and teams that must review
    "merge_queues": "read",
    "metadata": "read",
    "pull_requests": "write",
    "statuses": "read",  # required checks that are commit statuses
}

# Not asked for, since most teams do not want an App that can push. Each names the setting that needs it.
OPTIONAL_PERMISSIONS = {"apply.automerge": {"contents": "write"}}

EVENTS = ("check_run", "check_suite", "issue_comment", "merge_group", "pull_request", "pull_request_review", "push")
