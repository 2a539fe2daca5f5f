"""The path of a message: what comes in, whom it makes pay, and what goes out."""
