"""Digests of what a run is made of, by which it is known again when the run is resumed."""

import hashlib
import json

from pydantic import BaseModel

from baton.study.tasks.document import Document

DIGEST_PREFIX = "sha256:"


def digest(value: object) -> str:
    """A short digest of JSON values and records."""
    written = json.dumps(value, default=BaseModel.model_dump)
    return DIGEST_PREFIX + hashlib.sha256(written.encode()).hexdigest()[:16]


def document_digest(document: Document) -> str:
    """A digest of a document without its title and its questions."""
    left_out = ("title", "questions", "rows")
    return digest({key: value for key, value in vars(document).items() if key not in left_out})
