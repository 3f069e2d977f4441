"""A model as one Python file: the user's definitions that it needs, and the values that they read.

The rest of the user's files is left out, so running the result loads no data and trains nothing.
"""

import argparse
import ast
import copy
import dataclasses
import enum
import functools
import inspect
import math
import os
import sys
import types
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from cnnlab.fields import field_names
from cnnlab.layers import DOWNSAMPLERS, Block
from cnnlab.layers.activation import ACTIVATIONS
from cnnlab.layers.normalization import NORMS
from cnnlab.study.canonical import canonical
from cnnlab.study.definitions import (
    Definition,
    NoSource,
    assignment_to,
    definition_of,
    is_library,
    is_users,
)
from cnnlab.study.introspection import attributes_read, globals_read

REGISTRIES: dict[str, dict[str, Any]] = {
    "cnnlab.layers.DOWNSAMPLERS": DOWNSAMPLERS,
    "cnnlab.layers.activation.ACTIVATIONS": ACTIVATIONS,
    "cnnlab.layers.normalization.NORMS": NORMS,
}
# Tried before a value's own module, which is often private and so may move.
PUBLIC_MODULES = (
    *("flax.linen", "jax", "jax.lax", "jax.nn", "jax.nn.initializers", "jax.numpy"),
    *("cnnlab.layers", "cnnlab.models", "cnnlab.ops"),
)
MOST_VALUES = 100_000  # of an array that is written out
LAZY_ANNOTATIONS = "from __future__ import annotations\n"
HEADER = '"""The model of this trial. Loading the trial runs this file."""\n\n' + LAZY_ANNOTATIONS


def model_source(model: nn.Module) -> str:
    """A file that sets `model`. Raises `NoSource` if some part of the model cannot be written."""
    script = _Script()
    last = f"model = {script.expression(model)}\n"
    imports = "\n".join(sorted(script.imports))
    return "\n\n\n".join([f"{HEADER}\n{imports}", *script.statements, last])


class _Script:
    """Whatever a statement needs is added before it."""

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.statements: list[str] = []
        self._bound: dict[str, Any] = {}

    def expression(self, value: Any) -> str:
        kind, each = type(value), self.expression
        if kind is str:
            return repr(self._with_registered(value))
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, bytes, range):
            return repr(value)
        if kind is tuple:
            return f"({', '.join(map(each, value))}{',' * (len(value) == 1)})"
        if kind is list:
            return f"[{', '.join(map(each, value))}]"
        if value is os.environ:  # it holds secrets
            self.imports.add("import os")
            return "os.environ"
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{each(k)}: {each(v)}" for k, v in value.items()) + "}"
        if isinstance(value, enum.Enum):
            return f"{each(kind)}[{value.name!r}]"
        if isinstance(value, np.ndarray | np.generic | jax.Array) and value.size <= MOST_VALUES:
            array = jax.numpy.array if isinstance(value, jax.Array) else np.array
            return self._call(array, value.tolist(), value.dtype.name)
        if isinstance(value, functools.partial):
            return self._call(kind, value.func, *value.args, **value.keywords)
        if isinstance(value, types.SimpleNamespace | argparse.Namespace):
            return self._call(types.SimpleNamespace, **vars(value))
        if dataclasses.is_dataclass(kind):
            return self._call(kind, **_fields(value))
        return self._define(value) if is_users(value) else self._imported(value)

    def _call(self, function: Any, /, *values: Any, **named: Any) -> str:
        arguments = [*map(self.expression, values)]
        arguments += [f"{name}={self.expression(value)}" for name, value in named.items()]
        return f"{self.expression(function)}({', '.join(arguments)})"

    def _imported(self, value: Any) -> str:
        name = getattr(value, "__name__", "")
        for home in (*PUBLIC_MODULES, getattr(value, "__module__", "")):
            if is_library(sys.modules.get(home)) and vars(sys.modules[home]).get(name) is value:
                self.imports.add(f"import {home}")
                return f"{home}.{name}"
        raise NoSource(repr(value))

    def _define(self, value: Any) -> str:
        definition = definition_of(value)
        if not isinstance(definition.node, ast.FunctionDef | ast.ClassDef):
            return f"({self._source(definition)})"
        if self._claim(definition.node.name, value):
            self.statements.append(self._source(definition))
        return definition.node.name

    def _claim(self, name: str, value: Any) -> bool:
        """Whether `name` is new. The user's files become one, where it can mean only one thing."""
        if name not in self._bound:
            self._bound[name] = value
            return True
        if self._bound[name] is not value and canonical(self._bound[name]) != canonical(value):
            raise NoSource(f"{name} has two meanings")
        return False

    def _source(self, definition: Definition) -> str:
        node, scope = copy.deepcopy(definition.node), dict(definition.scope)
        node = _WithoutNeighbours(scope).visit(node)
        node = _WithPartsInlined(node, scope, self.expression).visit(node)
        for part in ast.walk(node):
            if isinstance(part, ast.Constant) and isinstance(part.value, str):
                part.value = self._with_registered(part.value)
        source = ast.unparse(node)
        code = compile(LAZY_ANNOTATIONS + source, "", "exec")
        names, attributes = globals_read(code), attributes_read(code)
        # Annotations are never evaluated, but a dataclass looks this one up.
        names |= {"ClassVar", "typing"} if "ClassVar" in source else set()
        for name in sorted(names & scope.keys() - {"__name__"}):
            self._bind(name, scope[name], attributes, definition)
        return source

    def _bind(self, name: str, value: Any, attributes: set[str], user: Definition) -> None:
        if inspect.ismodule(value):
            self._bind_module(name, value, attributes, user)
        elif is_users(value) and value.__name__ == name:
            self._define(value)
        elif self._claim(name, value):
            try:
                self.statements.append(f"{name} = {self.expression(value)}")
            except NoSource:
                if not callable(value):
                    raise
                # Made by a library, as an initializer is. Its statement can make it again.
                self.statements.append(self._source(assignment_to(name, user)))

    def _bind_module(
        self, name: str, module: types.ModuleType, attributes: set[str], user: Definition
    ) -> None:
        is_new, home = self._claim(name, module), module.__name__
        if is_library(module):
            self.imports.add(f"import {home}" + f" as {name}" * (name != home))
            inner = (f"{home}.{attribute}" for attribute in attributes if name == home)
            self.imports |= {f"import {path}" for path in inner if path in sys.modules}
            return
        if is_new:
            self.statements.append(f"{name} = {self._call(types.SimpleNamespace)}")
        for attribute in sorted(attributes & vars(module).keys()):
            self._bind(f"{name}.{attribute}", vars(module)[attribute], attributes, user)

    def _with_registered(self, text: str) -> str:
        """A name that the user registered gets its code's digest, as it does in config.json.

        Loading a trial then replaces neither the present code of that name nor another trial's.
        """
        names = [name.strip() for name in text.split(",")]
        if names == canonical(names):
            return text
        for path, registry in REGISTRIES.items():
            for name in names:
                place = f"{path}[{canonical(name)!r}]"
                if name in registry and canonical(name) != name and self._claim(place, name):
                    self.imports.add(f"import {path.rpartition('.')[0]}")
                    self.statements.append(f"{place} = {self.expression(registry[name])}")
        return ",".join(canonical(names))


class _WithoutNeighbours(ast.NodeTransformer):
    """Takes imports of the user's own files out of a function, and puts their values in `scope`."""

    def __init__(self, scope: dict[str, Any]) -> None:
        self.scope = scope

    def visit_Import(self, node: ast.Import) -> ast.stmt:
        return self._without(node, node.names[0].name)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        return self._without(node, self.scope["__name__"] if node.level else node.module or "")

    def _without(self, node: ast.stmt, module: str) -> ast.stmt:
        if module not in sys.modules or is_library(sys.modules[module]):
            return node
        exec(ast.unparse(node), self.scope)
        return ast.Pass()


class _WithPartsInlined(ast.NodeTransformer):
    """Writes `args.width`, `settings["width"]` and `settings.get("width")` as their values.

    The rest of such an object may be a secret or the training data, and flags are gone later.
    """

    def __init__(self, node: ast.AST, scope: dict[str, Any], write: Callable[[Any], str]) -> None:
        parts = list(ast.walk(node))
        local = {part.arg for part in parts if isinstance(part, ast.arg)}
        local |= {p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)}
        self.scope = {name: value for name, value in scope.items() if name not in local}
        self.write = write

    def visit(self, node: ast.AST) -> Any:
        with suppress(Exception):  # then it is no such part, or one that cannot be written
            owner, value = self._part(node)
            if not (inspect.ismodule(owner) or inspect.isclass(owner) or inspect.ismethod(value)):
                return ast.parse(self.write(value), mode="eval").body
        return self.generic_visit(node)

    def _part(self, node: ast.AST) -> tuple[Any, Any]:
        """The object that `node` reads from, and what it reads."""
        match node:
            case ast.Attribute(inner, name, ast.Load()):
                return (owner := self._value(inner)), getattr(owner, name)
            case ast.Subscript(inner, key, ast.Load()):
                return (owner := self._value(inner)), owner[ast.literal_eval(key)]
            case ast.Call(ast.Attribute(inner, "get"), arguments, []):
                if isinstance(owner := self._value(inner), Mapping):
                    return owner, owner.get(*map(ast.literal_eval, arguments))
        raise NoSource

    def _value(self, node: ast.AST) -> Any:
        return self.scope[node.id] if isinstance(node, ast.Name) else self._part(node)[1]


def _fields(value: Any) -> dict[str, Any]:
    """Without those at their default, unless a later release of cnnlab could change it."""
    defaults = {field.name: field.default for field in dataclasses.fields(value)}
    names = field_names(value) + ["name"] * isinstance(value, nn.Module)
    kept = (int, float, str) if isinstance(value, Block) else ()
    return {
        name: field
        for name in names
        if (field := getattr(value, name)) is not defaults[name] or isinstance(field, kept)
    }
