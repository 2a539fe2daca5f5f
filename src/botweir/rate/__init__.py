"""Token buckets and the rules built on them. No I/O."""
