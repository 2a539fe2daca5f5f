"""Periods, verdicts, usage, prices and context trimming. No I/O."""
