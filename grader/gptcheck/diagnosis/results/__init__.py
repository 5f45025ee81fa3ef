"""What an answer's outputs show: known mistakes, probes and exceptions."""
