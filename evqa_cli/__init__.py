"""The `evqa` command."""
