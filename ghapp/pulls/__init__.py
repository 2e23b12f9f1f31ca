"""What happens to a pull request, for the App and the Action alike."""
