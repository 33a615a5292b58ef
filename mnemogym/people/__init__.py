"""People's trials as runs: imported from a table, or recorded in a window."""
