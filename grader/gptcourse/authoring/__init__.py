"""The commands for the course's authors: `build`, which writes every generated file, and `site`."""
