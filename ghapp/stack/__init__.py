"""Plan, apply and destroy many components in order. Knows nothing of GitHub."""
