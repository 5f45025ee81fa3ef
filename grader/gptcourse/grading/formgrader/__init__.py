"""Reading and writing nbgrader's gradebook, which is what formgrader shows to a marker."""
