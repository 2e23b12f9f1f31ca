"""Backends, and the states in them."""
