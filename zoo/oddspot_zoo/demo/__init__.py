"""Products that oddspot draws itself, and the demo that runs on one."""
