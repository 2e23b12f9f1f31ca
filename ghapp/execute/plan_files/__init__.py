"""Reports on plans that another pipeline made."""
