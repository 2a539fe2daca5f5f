"""The LLM proxy."""
