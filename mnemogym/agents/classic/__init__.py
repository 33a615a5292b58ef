"""The standard model of each classic experiment."""
