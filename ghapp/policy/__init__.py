"""Gates, approval, protection and slash commands. Pure."""
