"""The code that runs inside a kernel."""
