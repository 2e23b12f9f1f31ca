"""The composite Action: the same flow as the App, with GitHub itself as the store."""
