"""Records in the JSON shapes that GitHub gives them."""
