"""The webhook, health and metrics."""
