"""What a newcomer has: a website to download from, and a Python without the course."""

import os
import sysconfig
import threading
import venv
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from gptcourse.authoring.site.downloads import course_files, packing, page


@contextmanager
def offering_downloads(folder):
    """Serve a site that has only the downloads, and yield its address and the paths asked for."""
    requests = []

    class Recording(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Recording, directory=folder)) as server:
        address = f"http://127.0.0.1:{server.server_port}/the%20course/"
        site = folder / "the course"
        downloads = packing.pack_downloads(course_files.list_course_files(), address)
        downloads.write_into(site)
        # pip needs only the page's links, which are HTML already. test_site.py runs Sphinx.
        (site / "start.html").write_bytes(page.render_page(downloads, has_address=True)[1])
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield address, requests
        finally:
            server.shutdown()


def python_without_the_course(environment):
    """Make an environment that borrows all of this one's packages but the course."""
    venv.create(environment, symlinks=os.name != "nt")
    # They stay outside the environment, where pip never uninstalls anything.
    borrowed = environment.with_name("borrowed-packages")
    borrowed.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in path.name for name in ("gptcourse", "gptcheck", "gptref", "gptviz")):
            (borrowed / path.name).symlink_to(path)
    paths = sysconfig.get_paths("venv", {"base": environment, "platbase": environment})
    Path(paths["purelib"], "borrowed.pth").write_text(str(borrowed))
    return Path(paths["scripts"], "python")
