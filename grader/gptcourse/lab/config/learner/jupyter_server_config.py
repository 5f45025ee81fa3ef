"""Gives each work folder an address of its own. Jupyter runs this file when `start` launches it.

Every work folder has the same file names, and is served on the same port. At one address, a
browser tab left over from one folder would save its notebook over that of the next.
"""

import hashlib
import os
from pathlib import Path

folder = Path.cwd()  # `start` launches JupyterLab in the folder that it serves.
# The inode tells apart two folders that have had the same path, one after the other.
identity = os.fsencode(folder) + f":{folder.stat().st_ino}".encode()

config = get_config()  # type: ignore[name-defined]  # noqa: F821 (Jupyter provides it.)
config.ServerApp.base_url = f"/work-{hashlib.sha256(identity).hexdigest()[:8]}/"
