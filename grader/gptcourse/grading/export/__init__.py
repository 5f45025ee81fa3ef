"""Everything that `grade` writes for people: CSV files, feedback and the report."""
