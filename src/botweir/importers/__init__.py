"""Taking over settings and usage from the programs that botweir replaces. Their files are only read."""
