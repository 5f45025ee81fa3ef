"""What the widgets are built from: colours, plots, pieces of HTML, controls and still pictures."""
