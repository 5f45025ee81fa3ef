"""The requests that this formgrader answers in its own way."""

import json
from pathlib import Path
from typing import Any

from nbgrader.api import Comment, Grade
from nbgrader.server_extensions.formgrader import apihandlers
from nbgrader.server_extensions.formgrader.base import BaseApiHandler
from tornado import web

STATIC = Path(__file__).with_name("static")
OUTDATED = 409  # marking.js knows this status.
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
    def initialize(self, reason: str) -> None:
        self.reason = reason

    @web.authenticated
    def post(self, *_: str) -> None:
        self.set_status(403)
        self.finish(json.dumps({"success": False, "error": self.reason}))


class UncachedHandler(BaseApiHandler):
    """formgrader keeps rows in memory between requests, and `grade` may have changed them since."""

    async def prepare(self) -> None:
        await super().prepare()
        self.gradebook.db.expire_all()

    def save_if_retired(self, table: Any, row_id: str, columns: list[str]) -> bool:
        """Save what an outdated page sends, and tell the page so. `grade` takes it from there."""
        row = self.gradebook.db.get(table, row_id)
        if row is None or row.notebook_id is not None:
            return False
        sent = self.get_json_body()
        for column in columns:
            setattr(row, column, sent.get(column))
        if table is Grade:
            row.needs_manual_grade = row.manual_score is None and row.auto_score is None
        self.gradebook.db.commit()
        self.set_status(OUTDATED)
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


def routes() -> list[tuple[str, type, dict[str, Any]]]:
    """Each takes the address of the handler that it stands in for."""
    found: list[tuple[str, type, dict[str, Any]]] = [
        ("/formgrader/gptcourse/(.*)", web.StaticFileHandler, {"path": str(STATIC)})
    ]
    for address, handler in apihandlers.default_handlers:
        if handler in SWITCHED_OFF:
            found.append((address, SwitchedOffHandler, {"reason": SWITCHED_OFF[handler]}))
        elif handler in REPLACED:
            found.append((address, REPLACED[handler], {}))
    return found
