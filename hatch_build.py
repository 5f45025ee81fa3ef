"""Puts gptref at the top of the wheel, and the README and the pins beside the notebooks.

pyproject.toml cannot say so. Its `sources` would move gptref with the notebooks beside it, and its
`force-include` would also put a copy, soon out of date, into an editable install.
"""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class IncludeReference(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            build_data["force_include"][f"{self.root}/solutions/gptref"] = "gptref"
            for name in ("README.md", "requirements.txt"):
                build_data["force_include"][f"{self.root}/{name}"] = f"gptcourse/notebooks/{name}"
