"""`botweir demo`: the real gateway between a simulated QQ group and a simulated LLM."""
