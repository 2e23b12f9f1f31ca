"""What stands between a component and the engine: nothing for a plain root, and Terragrunt for a unit."""
