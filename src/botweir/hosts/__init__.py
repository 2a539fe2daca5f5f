"""Hosts translate, ask the core, and act on its answer."""
