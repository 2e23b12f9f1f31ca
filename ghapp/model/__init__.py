"""The shared types: settings, components, changes and reports."""
