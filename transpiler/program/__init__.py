"""What a user's program has declared: Funcs, their schedules and their parameters."""
