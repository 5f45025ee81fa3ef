"""Working out which packages a file of Python needs, so that its heading can name them."""

import ast
import sys
from importlib.metadata import packages_distributions

from gptcourse.learner.export.imports import imports_in

# Functions that import the module which their first argument names.
IMPORTING_FUNCTIONS = ("import_module", "__import__", "files")
# torch does not require numpy, but warns without it, and `tensor.numpy()` then fails.
ALWAYS_NEEDED = {"torch", "numpy"}


def imported_packages(source: str) -> set[str]:
    """Return the top-level name of each module that the code imports, at any depth."""
    packages: set[str] = set()
    for node in ast.walk(ast.parse(source)):
        packages.update(item.package for item in imports_in(node))
        if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant):
            function = ast.unparse(node.func).rpartition(".")[2]
            if function in IMPORTING_FUNCTIONS:
                packages.add(str(node.args[0].value).partition(".")[0])
    return packages


def find_requirements(source: str) -> tuple[list[str], list[str]]:
    """Return the names to give to `pip install`, and the imported modules that pip did not install.

    pip's name for a package may not be the one that is imported: `yaml` comes from PyYAML.
    """
    providers = packages_distributions()
    distributions = set()
    others = []
    for package in sorted((imported_packages(source) | ALWAYS_NEEDED) - sys.stdlib_module_names):
        if package in providers:
            distributions.update(providers[package])
        else:
            others.append(package)
    return sorted(distributions, key=str.lower), others
