"""What the course adds to JupyterLab. `gptcourse.jupyter` starts JupyterLab with these.

config/         Jupyter's settings: for everyone, for a learner, and for formgrader
exporting.py    shows a failed check only once in an exported notebook
formgrader/     the server extension that `mark` opens
labextensions/  the extension that runs in the browser
sanitizing.py   the filter for a notebook that is exported as HTML
"""
