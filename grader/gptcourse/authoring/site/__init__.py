"""`site`: the course as a static website, made with Sphinx."""
