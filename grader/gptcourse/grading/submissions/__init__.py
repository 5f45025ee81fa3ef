"""From a download to attempts in the ledger, each with the result of running it."""
