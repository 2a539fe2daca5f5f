"""What botweir tells people: alerts, their delivery, and budgets and activity in words."""
