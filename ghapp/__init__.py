"""Planpost: plan, summarise and apply the Terraform or OpenTofu components of a pull request."""
