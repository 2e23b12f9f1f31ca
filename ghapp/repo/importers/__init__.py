"""Other tools' configuration, converted to planpost.yml."""
