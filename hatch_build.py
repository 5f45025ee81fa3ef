"""Puts gptref at the top of the wheel, and the course's single files beside the notebooks.

pyproject.toml cannot say so. Its `sources` would move gptref with the notebooks beside it, and its
`force-include` would also put a copy, soon out of date, into an editable install.
"""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# `site` needs these for the course's zip. gptcourse/authoring/site/downloads lists them too.
SINGLE_FILES = [
    "CHANGELOG.md",
    "LICENSE",
    "README.md",
    "course.py",
    "hatch_build.py",
    "pyproject.toml",
    "requirements-site.txt",
    "requirements.txt",
    "solutions/gpt2_in_one_file.py",
]


class IncludeReference(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            build_data["force_include"][f"{self.root}/solutions/gptref"] = "gptref"
            for name in SINGLE_FILES:
                build_data["force_include"][f"{self.root}/{name}"] = f"gptcourse/notebooks/{name}"
