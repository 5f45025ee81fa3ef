"""The request handlers that take the place of some of formgrader's own.

They refuse the actions that the course's commands do more safely, and keep marks right when
`grade` changes the gradebook while a page is open.
"""

import json
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any

from nbgrader.api import Comment, Grade
from nbgrader.server_extensions.formgrader import apihandlers
from nbgrader.server_extensions.formgrader.base import BaseApiHandler
from tornado import web

STATIC = Path(__file__).with_name("static")
PAGE_IS_OUTDATED = HTTPStatus.CONFLICT  # static/marking.js looks for this status.
USE_GRADE = "Autograde is switched off, since it runs code with no isolation. Use `grade`."
USE_RELEASE = "Generate and Release are switched off. Use `release`, which checks what goes out."
USE_FEEDBACK = "This is switched off. `grade` writes the feedback, and checks what goes out."
SWITCHED_OFF = {
    apihandlers.AutogradeHandler: USE_GRADE,
    apihandlers.AssignHandler: USE_RELEASE,
    apihandlers.ReleaseHandler: USE_RELEASE,
    apihandlers.GenerateFeedbackHandler: USE_FEEDBACK,
    apihandlers.GenerateAllFeedbackHandler: USE_FEEDBACK,
    apihandlers.ReleaseFeedbackHandler: USE_FEEDBACK,
    apihandlers.ReleaseAllFeedbackHandler: USE_FEEDBACK,
}


class SwitchedOffHandler(BaseApiHandler):
    """Refuses a request, with a reason that the page shows."""

    def initialize(self, reason: str) -> None:
        self.reason = reason

    @web.authenticated
    def post(self, *_: str) -> None:
        self.set_status(HTTPStatus.FORBIDDEN)
        self.finish(json.dumps({"success": False, "error": self.reason}))


class UncachedHandler(BaseApiHandler):
    """Reads the gradebook afresh for each request.

    formgrader keeps rows in memory between requests, and `grade` may have changed them since.
    """

    async def prepare(self) -> None:
        await super().prepare()
        self.gradebook.db.expire_all()

    def save_if_retired(self, table: Any, row_id: str, columns: list[str]) -> bool:
        """If the request is for a retired row, save it and answer it. Return whether it was.

        When a student sends a new answer, `grade` retires the old answer's row by detaching it
        from its notebook. A page that was already open still saves to that row, where the next
        `grade` finds the mark. The response tells the page that it is out of date.
        """
        row = self.gradebook.db.get(table, row_id)
        if row is None or row.notebook_id is not None:
            return False
        body = self.get_json_body()
        for column in columns:
            setattr(row, column, body.get(column))
        if table is Grade:
            row.needs_manual_grade = row.manual_score is None and row.auto_score is None
        self.gradebook.db.commit()
        self.set_status(PAGE_IS_OUTDATED)
        self.finish("{}")
        return True


class GradeHandler(UncachedHandler, apihandlers.GradeHandler):
    @web.authenticated
    def put(self, row_id: str) -> None:
        if not self.save_if_retired(Grade, row_id, ["manual_score", "extra_credit"]):
            super().put(row_id)


class CommentHandler(UncachedHandler, apihandlers.CommentHandler):
    @web.authenticated
    def put(self, row_id: str) -> None:
        if not self.save_if_retired(Comment, row_id, ["manual_comment"]):
            super().put(row_id)


class GradeCollectionHandler(UncachedHandler, apihandlers.GradeCollectionHandler):
    pass


class CommentCollectionHandler(UncachedHandler, apihandlers.CommentCollectionHandler):
    pass


class FlagSubmissionHandler(UncachedHandler, apihandlers.FlagSubmissionHandler):
    pass


REPLACED = {
    apihandlers.GradeHandler: GradeHandler,
    apihandlers.CommentHandler: CommentHandler,
    apihandlers.GradeCollectionHandler: GradeCollectionHandler,
    apihandlers.CommentCollectionHandler: CommentCollectionHandler,
    apihandlers.FlagSubmissionHandler: FlagSubmissionHandler,
}


@dataclass(frozen=True)
class Route:
    address: str  # A regular expression, without the server's base URL.
    handler: type
    arguments: dict[str, Any] = field(default_factory=dict)  # For the handler's `initialize`.


def list_routes() -> list[Route]:
    """Return the route of our static files, and one at the address of each replaced handler."""
    routes = [Route("/formgrader/gptcourse/(.*)", web.StaticFileHandler, {"path": str(STATIC)})]
    for address, handler in apihandlers.default_handlers:
        if handler in SWITCHED_OFF:
            routes.append(Route(address, SwitchedOffHandler, {"reason": SWITCHED_OFF[handler]}))
        elif handler in REPLACED:
            routes.append(Route(address, REPLACED[handler]))
    return routes
