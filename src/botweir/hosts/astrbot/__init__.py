"""The AstrBot plugin."""
