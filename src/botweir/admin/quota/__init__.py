"""The /quota command."""
