"""`botweir serve`: an LLM proxy, a OneBot relay and the dashboard, on one port."""
