"""From vectorised loops to intrinsics."""
