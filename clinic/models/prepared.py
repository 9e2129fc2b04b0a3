"""Queries whose SQL is built once, for the paths that hundreds of participants take at once.

The ORM takes ten times as long to build a simple query as the database takes to answer it.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.query import get_related_populators

from clinic.models.published import current_draft

P = ParamSpec("P")
M = TypeVar("M", bound=models.Model)


class _Slot(models.Value):
    """Stands for an argument. It has the type of the first value that was given for it."""

    def __init__(self, value: Any, position: int) -> None:
        super().__init__(value)
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]


class _Statement:
    def __init__(self, rows: "models.QuerySet[Any]") -> None:
        self.model, self.compiler = rows.model, rows.query.get_compiler(DEFAULT_DB_ALIAS)
        self.sql, self.parameters = self.compiler.as_sql()
        select, shape = self.compiler.select, self.compiler.klass_info
        self.names = [select[column][0].target.attname for column in shape["select_fields"]]
        self.converters = self.compiler.get_converters([column for column, *_ in select])
        self.related = get_related_populators(shape, select, DEFAULT_DB_ALIAS)  # type: ignore[call-arg]

    def run(self, values: list[Any]) -> list[Any]:
        connection = connections[DEFAULT_DB_ALIAS]
        parameters = [
            each.output_field.get_db_prep_value(values[each.position], connection)
            if isinstance(each, _Slot)
            else each
            for each in self.parameters
        ]
        with connection.cursor() as cursor:
            cursor.execute(self.sql, parameters)
            rows = cursor.fetchall()
        records = []
        for row in self.compiler.apply_converters(rows, self.converters):
            records.append(self.model.from_db(DEFAULT_DB_ALIAS, self.names, row[: len(self.names)]))
            for populator in self.related:
                populator.populate(row, records[-1])
        return records


def prepared(build: "Callable[P, models.QuerySet[M]]") -> Callable[P, list[M]]:
    """For a function that only passes its arguments to filters, and annotates nothing.

    No argument is None. A record is given to the results' foreign key of the same name, as a
    related manager would.
    """
    signature = inspect.signature(build)
    statement: _Statement | None = None

    @functools.wraps(build)
    def run(*args: P.args, **kwargs: P.kwargs) -> list[M]:
        nonlocal statement
        given = signature.bind(*args, **kwargs).arguments
        parents = {name: each for name, each in given.items() if isinstance(each, models.Model)}
        values = [each.pk if name in parents else each for name, each in given.items()]
        if None in values:
            raise TypeError(f"{build.__name__} takes neither None nor an unsaved record.")
        if current_draft():  # its id is part of the query
            records = list(build(*args, **kwargs))
        else:
            if statement is None:
                slots: Any = [_Slot(value, position) for position, value in enumerate(values)]
                statement = _Statement(build(*slots))  # type: ignore[call-arg]
            records = statement.run(values)
        for record in records:
            for name, parent in parents.items():
                if vars(record).get(f"{name}_id") == parent.pk:
                    record._state.fields_cache[name] = parent
        return records

    return run
