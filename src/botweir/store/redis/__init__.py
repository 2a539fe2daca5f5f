"""The store that several nodes share through Redis or Valkey.

Redis holds one ordered log of changes, each node's holds, and the keys' values. Every node applies the log to
a ledger file of its own, which gives it levels and reports, lets it go on alone in an outage, and lets
it put back whatever Redis loses. Each run of a node is an *origin* that numbers its entries, so no
entry is applied twice. A snapshot keeps the last number of each origin with the sums that it stands
for: a node or a backup of any age may still offer those entries again.
"""
