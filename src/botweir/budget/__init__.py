"""Periods, rules, verdicts, margins and prices. No I/O."""
