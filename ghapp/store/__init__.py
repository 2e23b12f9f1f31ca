"""What Planpost remembers, and its seal."""
