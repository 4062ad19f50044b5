"""Telling a task file's layout by its content, and reading its documents."""

from pathlib import Path

from baton.study.tasks.columns import Columns
from baton.study.tasks.document import Document, Material, merged
from baton.study.tasks.folder.listing import portable_name
from baton.study.tasks.formats.read import is_table, read_table
from baton.study.tasks.messages import with_callback
from baton.study.tasks.own import own_documents
from baton.study.tasks.sets import hotpot, longbench, oasst, ruler, squad
from baton.study.tasks.traces import documents_in, is_log, is_trace

# For each public data set, whether a first row is its own, and the documents of its rows.
_DATA_SETS = (
    (oasst.is_export, oasst.threads),
    (squad.is_article, squad.articles),
    (hotpot.is_item, hotpot.items),
    (longbench.is_record, longbench.records),
    (ruler.is_sample, ruler.samples),
)


def read_task_file(path: Path, columns: Columns) -> Material:
    """What a file holds. One whose columns are named is never taken for a public data set."""
    if not columns.given and (is_log(path) or not is_table(path)):
        return Material(documents_in(path, portable_name(path.name)))
    table = read_table(path, columns)
    squad.refuse_dialogues(table.rows[0])
    if not columns.given:
        for is_its_own, read in _DATA_SETS:
            if is_its_own(table.rows[0]):
                return Material(list(merged(read(table))))
        if is_trace(table):
            return Material(documents_in(path, portable_name(path.name)))
    return own_documents(table, columns)


def read_documents(path: Path) -> list[Document]:
    """The documents of a file whose columns have usual names."""
    return list(map(with_callback, read_task_file(path, Columns()).documents))
