"""Playing sessions, storing them, resuming them and spreading them over workers."""
