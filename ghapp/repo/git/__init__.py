"""Git, and the files of a commit or a working tree."""
