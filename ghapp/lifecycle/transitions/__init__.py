"""What `evolve` does with each event, by topic."""
