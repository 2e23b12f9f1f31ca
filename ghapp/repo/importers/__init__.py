"""Writes a first planpost.yml, from a repository's layout or from another tool's configuration."""
