"""Computing grades from the ledger's facts. Nothing here reads or writes a file."""
