"""Small helpers that every part of grading uses: CSV files, times, names and HTML."""
