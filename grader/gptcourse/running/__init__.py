"""Released names, forwarded to `gptcourse.sandbox`. Nothing here does any work."""
