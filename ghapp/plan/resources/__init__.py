"""What is known about particular resource types."""
