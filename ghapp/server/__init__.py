"""The App: webhook, jobs, store and pages."""
