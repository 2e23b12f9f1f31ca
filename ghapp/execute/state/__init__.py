"""Commands that read or move a state without a plan."""
