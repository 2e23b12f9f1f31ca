"""Runs a step: a plan, the apply transaction, hooks, waits and state commands."""
