"""Reading what is sent to a model and what comes back. No I/O."""
