"""How the shipped weights are made. docs/weights.md has the commands."""
