"""Components, their inputs and their dependencies."""
