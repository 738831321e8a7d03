"""What every layer shares: the protocols, statuses, plans and input validation."""
