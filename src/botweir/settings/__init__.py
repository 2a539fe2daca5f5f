"""The one settings model, and the ways in which it is read, described and kept."""
