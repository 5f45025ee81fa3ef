"""What isolates a kernel."""
