"""What people are shown: the one source of the comment, the checks, the pages and the drift issue."""
