"""Slash commands, approval, protection and a component's next step. Pure."""
