"""Explaining an exception that an answer has raised."""
