"""The kernel manager of `mark`, which runs the course's own notebooks and no student's."""

from pathlib import Path
from typing import Any

from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager
from jupyter_server.utils import ApiPath
from tornado.web import HTTPError

INSTRUCTORS_FOLDERS = ("source", "release")
REFUSAL = (
    "Only notebooks in source/ and release/ can be run here, since nothing isolates their code. "
    "To run a student's notebook, use `grade`."
)


class SourceOnlyKernelManager(AsyncMappingKernelManager):
    """Starts a kernel only for a notebook in source/ or release/.

    formgrader links to each student's notebook, where Run All would have the marker's rights.
    """

    async def start_kernel(self, *, path: ApiPath | None = None, **options: Any) -> str:  # type: ignore[override]
        course = Path(self.root_dir).resolve()
        folder = (course / (path or "").strip("/")).resolve()
        allowed_folders = [(course / name).resolve() for name in INSTRUCTORS_FOLDERS]
        if not any(folder.is_relative_to(allowed) for allowed in allowed_folders):
            raise HTTPError(403, REFUSAL)
        return await super().start_kernel(path=path, **options)
