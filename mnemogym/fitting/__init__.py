"""Models against recorded choices: likelihood, fits, their comparison and recovery, and power."""
