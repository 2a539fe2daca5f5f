"""Works out whom a model call is for, from the chat that the relay has passed on. No I/O."""
