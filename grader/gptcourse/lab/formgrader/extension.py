"""The Jupyter server extension that loads formgrader with the course's handlers and templates."""

import glob
import os
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, FileSystemLoader, PrefixLoader
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from nbgrader.coursedir import CourseDirectory
from nbgrader.server_extensions.formgrader.formgrader import FormgradeExtension
from traitlets.config import Config

from gptcourse.lab.formgrader.handlers import list_routes

TEMPLATES = Path(__file__).with_name("templates")


class GlobSafeCourseDirectory(CourseDirectory):
    """Escapes the course's path in glob patterns.

    nbgrader does not, so it finds nothing below a folder such as `[Fall 2026]`.
    """

    def format_path(
        self, nbgrader_step: str, student_id: str, assignment_id: str, escape: bool = False
    ) -> str:
        is_a_glob = not escape and "*" in (student_id, assignment_id)
        if not is_a_glob:
            return super().format_path(nbgrader_step, student_id, assignment_id, escape)
        pattern = self.directory_structure.format(
            nbgrader_step=nbgrader_step, student_id=student_id, assignment_id=assignment_id
        )
        # nbgrader matches what it finds against the pattern's own spelling, which Path would tidy.
        return os.path.join(glob.escape(self.root), pattern)  # noqa: PTH118


class CourseFormgrader(FormgradeExtension):
    """nbgrader's formgrader, with the course's templates and handlers ahead of its own."""

    def initialize(self, argv: list[str] | None = None, root: str = "") -> None:
        super().initialize(argv, root)
        self.coursedir: CourseDirectory = GlobSafeCourseDirectory(
            parent=self, root=self.coursedir.root
        )

    def build_extra_config(self) -> Config:
        config = super().build_extra_config()
        config.HTMLExporter.extra_template_paths = [str(TEMPLATES)]
        config.HTMLExporter.template_file = "submission.html.j2"
        return config

    def init_tornado_settings(self, webapp: Any) -> None:
        super().init_tornado_settings(webapp)
        environment = webapp.settings["nbgrader_jinja2_env"]
        stock_loader = environment.loader
        # Our templates come first. One of them can extend the one it replaces, as "stock/NAME".
        environment.loader = ChoiceLoader(
            [FileSystemLoader(TEMPLATES), PrefixLoader({"stock": stock_loader}), stock_loader]
        )

    def init_handlers(self, webapp: Any) -> None:
        base_url = webapp.settings["base_url"]
        handlers = [
            (url_path_join(base_url, route.address), route.handler, route.arguments)
            for route in list_routes()
        ]
        webapp.add_handlers(".*$", handlers)  # Of two handlers for one address, the first is used.
        super().init_handlers(webapp)


# Jupyter looks for the next two functions by their names.
def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    # formgrader gives the login cookie an empty path, which a browser takes for /formgrader. Its
    # links to notebooks would then end at a login page.
    server.identity_provider.cookie_options.setdefault("path", server.base_url)
    formgrader = CourseFormgrader(parent=server, log=server.log)
    formgrader.root_dir = server.root_dir
    formgrader.initialize([])
    formgrader.init_tornado_settings(server.web_app)
    formgrader.init_handlers(server.web_app)
