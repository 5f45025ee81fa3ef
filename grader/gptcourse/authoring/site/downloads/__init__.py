"""What the site offers for download, and the page that says how to use it."""
