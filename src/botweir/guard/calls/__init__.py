"""The path of a model call: admission, its holds, and its line in the ledger."""
