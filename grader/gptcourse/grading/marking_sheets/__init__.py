"""Marking written answers in a spreadsheet: `mark --sheet` and `mark --read`."""
