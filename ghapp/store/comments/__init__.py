"""The Action's store, in comments and issues on GitHub."""
