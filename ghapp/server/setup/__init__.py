"""Creating the App, and checking an installation."""
