"""Where counters and the ledger live. Stores hold no policy."""
