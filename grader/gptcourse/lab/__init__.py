"""What the course adds to JupyterLab: settings, an extension, and a way to export."""
