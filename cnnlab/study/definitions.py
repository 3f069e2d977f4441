"""Finding the source of a user's function or class, be it in a file or in a notebook's cell."""

import ast
import inspect
import linecache
import sys
import types
from typing import Any, NamedTuple

from cnnlab.errors import is_users_file
from cnnlab.study.introspection import closure, nodes_of


class NoSource(Exception):
    """A value cannot be written as Python source."""


class Definition(NamedTuple):
    node: ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.Assign
    scope: dict[str, Any]  # the values of the names that it can see
    file: ast.Module


def is_library(module: types.ModuleType | None) -> bool:
    """Whether a later process can be expected to import it."""
    if module is None or module.__spec__ is None:
        return False
    file = getattr(module, "__file__", None)
    return not any(map(is_users_file, [file] if file else getattr(module, "__path__", [])))


def is_users(value: Any) -> bool:
    """Whether this is a function or a class that no library holds."""
    is_definition = inspect.isclass(value) or inspect.isfunction(_unwrapped(value))
    return is_definition and not is_library(sys.modules.get(value.__module__))


def definition_of(value: Any) -> Definition:
    return _of_class(value) if inspect.isclass(value) else _of_function(_unwrapped(value))


def assignment_to(name: str, user: Definition) -> Definition:
    """The last statement `name = ...` at the top level of the file that holds `user`."""
    for node in reversed(user.file.body):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            return user._replace(node=node)
    raise NoSource(name)


def _of_function(function: types.FunctionType) -> Definition:
    code = function.__code__
    file = _parse(code.co_filename)
    if nodes := nodes_of(code, file):
        return Definition(nodes[0], _scope([function]), file)
    raise NoSource(code.co_name)


def _of_class(kind: type) -> Definition:
    """Its methods tell where it is, which `inspect` cannot in a notebook."""
    members = [_unwrapped(member) for member in vars(kind).values()]
    methods = [
        member
        for member in members
        if inspect.isfunction(member) and member.__code__.co_qualname.startswith(kind.__qualname__)
    ]
    scope = _scope(methods) if methods else vars(sys.modules[kind.__module__])
    file = _parse(methods[0].__code__.co_filename if methods else scope.get("__file__", ""))
    for node in ast.walk(file):
        if isinstance(node, ast.ClassDef) and node.name == kind.__name__:
            lines = range(node.lineno, (node.end_lineno or 0) + 1)
            if all(method.__code__.co_firstlineno in lines for method in methods):
                return Definition(node, scope, file)
    raise NoSource(kind.__name__)


def _scope(functions: list[types.FunctionType]) -> dict[str, Any]:
    scope = dict(functions[0].__globals__)
    for function in functions:
        scope |= closure(function)
    return scope


def _parse(filename: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(filename)))


def _unwrapped(value: Any) -> Any:
    return inspect.unwrap(value) if callable(value) and not inspect.isclass(value) else value
