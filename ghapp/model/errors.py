"""The errors that a person is meant to read."""


class PlanpostError(Exception):
    """Something the user can put right. The message is plain text that names the cause and the remedy."""


class Cancelled(Exception):
    """The work was stopped because nobody wants its result any more."""


class Overtaken(Exception):
    """Another job has written to this pull request since this one read it. Nothing was saved."""
