"""What a function's compiled code tells: which values it reads, and where its text is."""

import ast
import dis
import types
from collections.abc import Iterator
from typing import Any

FunctionNode = ast.FunctionDef | ast.Lambda


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """`code`, and that of the functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def globals_read(code: types.CodeType) -> set[str]:
    return _names(code, "LOAD_GLOBAL", "LOAD_NAME")


def attributes_read(code: types.CodeType) -> set[str]:
    return _names(code, "LOAD_ATTR", "LOAD_METHOD")


def closure(function: types.FunctionType) -> dict[str, Any]:
    """What it takes from the functions around it, less the names that have no value yet."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def nodes_of(code: types.CodeType, file: ast.Module) -> list[FunctionNode]:
    """Where `file` defines it. Only lambdas on one line can give several, the outermost first."""
    candidates = [
        node
        for node in ast.walk(file)
        if isinstance(node, FunctionNode)
        and getattr(node, "name", "<lambda>") == code.co_name
        and _first_line(node) == code.co_firstlineno
    ]
    return [node for node in candidates if _spans(node, code)] or candidates


def _names(code: types.CodeType, *operations: str) -> set[str]:
    steps = (step for part in nested_code(code) for step in dis.get_instructions(part))
    return {step.argval for step in steps if step.opname in operations}


def _first_line(node: FunctionNode) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def _spans(node: FunctionNode, code: types.CodeType) -> bool:
    first, last = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return all(
        first <= (line, column) and (end_line, end_column) <= last
        for line, end_line, column, end_column in code.co_positions()
        if None not in (line, end_line, column, end_column) and (column or end_column)
    )
