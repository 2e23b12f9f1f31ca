"""What Terragrunt's files say, as far as that can be told without running them."""
