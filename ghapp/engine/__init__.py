"""terraform and tofu as processes."""
