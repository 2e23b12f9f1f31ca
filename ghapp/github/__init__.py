"""Tokens and the calls that Planpost makes to GitHub."""
