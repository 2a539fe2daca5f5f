"""What a call costs, in billionths of the operator's currency."""
