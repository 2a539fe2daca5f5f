"""The NoneBot2 plugin."""
