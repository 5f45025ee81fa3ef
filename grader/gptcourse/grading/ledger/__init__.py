"""The ledger: every fact from which grades are computed, and the files that hold them."""
