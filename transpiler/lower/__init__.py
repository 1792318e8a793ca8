"""From Funcs and schedules to loops over flat memory."""
