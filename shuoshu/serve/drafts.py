"""Drafts on disk. A save that has not seen the latest one is refused."""

import secrets
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import fastapi
import filelock
from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from shuoshu.errors import InputError
from shuoshu.serve.refusals import Json, Refusal
from shuoshu.storage import read_record, sweep, write_record

FORMAT_VERSION = 1
DRAFTS = Path("data/drafts")
DELETED = DRAFTS / "deleted"

type Id = Annotated[str, fastapi.Path(pattern="^[0-9a-f]{16}$")]


class Draft(BaseModel):
    model_config = ConfigDict(extra="forbid")

    title: str = Field(max_length=200)
    text: str
    # Who wrote each run, and its length in UTF-16 units: the writer, the model, or a copy.
    marks: list[tuple[Literal["w", "m", "c"], int]]
    revision: int  # The one that this was made from; 0 for a new draft.
    # A page numbers its saves, so it can go on when it has missed the answer to one.
    page: str = Field(max_length=40)
    sequence: int


def routes() -> APIRouter:
    router = APIRouter(prefix="/drafts")

    @router.get("")
    def list_drafts() -> Response:
        entries: list[dict[str, Any]] = []
        for path in DRAFTS.glob(f"{'[0-9a-f]' * 16}.json"):
            with suppress(FileNotFoundError):
                entry = {"id": path.stem, "saved": path.stat().st_mtime, "title": path.name}
                with suppress(InputError, KeyError):  # Opening a damaged one says what is wrong.
                    draft = _read(path)
                    entry |= {"title": draft["title"], "opening": draft["text"].lstrip()[:40]}
                entries.append(entry)
        return Json(sorted(entries, key=lambda entry: entry["saved"], reverse=True))

    @router.get("/{draft_id}")
    def read_draft(draft_id: Id) -> Response:
        if not _path(draft_id).is_file():
            raise Refusal(404, "There is no such draft.")
        return Json(_read(_path(draft_id)))

    @router.put("/{draft_id}")
    def save_draft(draft_id: Id, draft: Draft) -> Response:
        path = _path(draft_id)
        with _lock():
            sweep(DRAFTS)
            stored = _read(path) if path.exists() else {"revision": draft.revision}
            is_own = stored.get("page") == draft.page
            if is_own and draft.sequence <= stored["sequence"]:
                return Json({"revision": stored["revision"]})
            if stored["revision"] != draft.revision and not is_own:
                raise Refusal(409, "This draft was changed in another tab.")
            revision = stored["revision"] + 1
            write_record(path, FORMAT_VERSION, draft.model_dump() | {"revision": revision})
        return Json({"revision": revision})

    @router.delete("/{draft_id}")
    def delete_draft(draft_id: Id) -> Response:
        with _lock(), suppress(FileNotFoundError):
            DELETED.mkdir(exist_ok=True)
            _path(draft_id).rename(DELETED / f"{draft_id}-{secrets.token_hex(4)}.json")
        return Json({})

    return router


def _path(draft_id: str) -> Path:
    return DRAFTS / f"{draft_id}.json"


def _read(path: Path) -> dict[str, Any]:
    return read_record(path, FORMAT_VERSION, InputError)


def _lock() -> filelock.BaseFileLock:
    """Against other threads, and other servers in the same folder."""
    DRAFTS.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(DRAFTS / ".lock")
