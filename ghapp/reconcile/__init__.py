"""Gathers the facts and runs the loop, for a pull request, the default branch and a merge group."""
