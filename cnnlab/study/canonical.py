"""Any config value as JSON, which is equal in two processes just when the values are.

A user's functions and classes are described by their code and by the values that it refers to, so
an edited loss is a changed config. Comments, layout and the file's name and place do not count.
"""

import ast
import dataclasses
import enum
import functools
import hashlib
import inspect
import json
import linecache
import math
import sys
import types
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from cnnlab.errors import is_users_file
from cnnlab.fields import field_names
from cnnlab.layers import DOWNSAMPLERS
from cnnlab.layers.activation import ACTIVATIONS
from cnnlab.layers.normalization import NORMS
from cnnlab.study.introspection import closure, globals_read, nested_code, nodes_of

# Other libraries' objects, such as loggers and open files, differ from one process to the next.
SETTINGS_LIBRARIES = ("argparse", "flax", "ml_collections", "optax", "types")
_ADDED_BY_FLAX = frozenset(vars(type("Empty", (nn.Module,), {})))


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def canonical(value: Any, parents: tuple[int, ...] = ()) -> Any:
    if isinstance(value, enum.Enum | PurePath | bytes | complex | range | np.dtype):
        return str(value)
    if value is None or isinstance(value, bool | int | float):
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value
    if id(value) in parents:
        return "itself"
    plain = functools.partial(canonical, parents=(*parents, id(value)))
    if isinstance(value, str):
        added = _registered_by_user(value)
        return f"{value} #{digest(plain(added))}" if added else str(value)
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        array = np.asarray(jax.random.key_data(value) if is_key else value)  # type: ignore[arg-type]
        content = hashlib.sha256(array.tobytes()).hexdigest()[:8]
        return plain(array.item()) if array.ndim == 0 else f"array{array.shape} #{content}"
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, functools.partial):
        return {"call": plain(value.func), "with": plain([value.args, value.keywords])}
    if isinstance(value, types.MethodType):
        return {"call": plain(value.__func__), "with": plain(value.__self__)}
    if isinstance(value, type):
        contents = [_class_contents(base) for base in value.__mro__ if _is_users(base)]
        return value.__name__ + (f" #{digest(plain(contents))}" if contents else "")
    if callable(value) and hasattr(value, "__name__"):
        contents = plain(_function_contents(value))
        return value.__name__ + (f" #{digest(contents)}" if contents else "")
    if dataclasses.is_dataclass(value):
        fields = {name: getattr(value, name) for name in field_names(value)}
    else:
        library = type(value).__module__.partition(".")[0]
        holds_settings = _is_users(type(value)) or library in SETTINGS_LIBRARIES
        fields = getattr(value, "__dict__", {}) if holds_settings else {}
    return {"class": plain(type(value)), **plain(fields)}


def _registered_by_user(text: str) -> list[Any]:
    """The user's own downsamplers, activations and norms that `text` names."""
    names = [name.strip() for name in text.split(",")]
    entries = [t[name] for t in (DOWNSAMPLERS, ACTIVATIONS, NORMS) for name in names if name in t]
    return [entry for entry in entries if _is_users(getattr(entry, "func", entry))]


def _function_contents(function: Any) -> list[Any]:
    """A library's function counts by name and by the settings that it closes over."""
    contents = []
    while True:  # through decorators, such as `jax.jit`, of which the user's own count too
        inner = getattr(function, "__wrapped__", None)
        if isinstance(function, types.FunctionType):
            code, enclosed = function.__code__, closure(function)
            if is_users_file(code.co_filename):
                defaults = function.__defaults__, function.__kwdefaults__
                texts = (c for part in nested_code(code) for c in part.co_consts)
                named = [_registered_by_user(text) for text in texts if isinstance(text, str)]
                contents += [_source(code), defaults, enclosed, _globals(function)]
                contents += filter(None, named)
            elif enclosed and inner is None:
                contents.append(enclosed)
        elif isinstance(function, jax.custom_vjp):
            contents += [function.fwd, function.bwd]
        elif isinstance(function, jax.custom_jvp) and _is_users(inner):
            contents.append(function.jvp)
        if inner is None:
            return contents
        if not hasattr(inner, "__name__"):  # a partial, or an object with settings
            return [*contents, inner]
        function = inner


def _globals(function: types.FunctionType) -> dict[str, Any]:
    """What the function's code reads from its module, and from the user's other modules."""
    names = globals_read(function.__code__)
    found = {name: value for name, value in function.__globals__.items() if name in names}
    attributes = {name for code in nested_code(function.__code__) for name in code.co_names}
    for name, value in found.items():
        if isinstance(value, types.ModuleType) and _is_users_module(value):
            found[name] = {key: item for key, item in vars(value).items() if key in attributes}
    return found


def _source(code: types.CodeType) -> Any:
    """The function's own text, normalized. Typed into `python -c`, it has only its bytecode."""
    if nodes := nodes_of(code, _bare_tree("".join(linecache.getlines(code.co_filename)))):
        return ast.unparse(nodes[-1])
    return [
        [part.co_code, part.co_names, [c for c in part.co_consts if not inspect.iscode(c)]]
        for part in nested_code(code)
    ]


@functools.lru_cache(maxsize=32)
def _bare_tree(source: str) -> ast.Module:
    """A file whose functions have neither docstrings nor annotations."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # a notebook cell with magics
        return ast.parse("")
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
            node.body = node.body[ast.get_docstring(node) is not None :]
    return tree


def _class_contents(kind: type) -> dict[str, Any]:
    """The user's methods, defaults and constants, without all that dataclasses and Flax add."""
    fields = vars(kind).get("__dataclass_fields__", {})
    contents = {
        name: field.default_factory if callable(field.default_factory) else field.default
        for name, field in fields.items()
        if name not in ("parent", "name")
    }
    for name, member in vars(kind).items():
        member = getattr(getattr(member, "wrapped", member), "fget", member)  # properties
        function = inspect.unwrap(member) if hasattr(member, "__wrapped__") else member
        if isinstance(function, types.FunctionType):
            filename = function.__code__.co_filename
            generated = filename == "<string>" and name.startswith("__") and name != "__call__"
            if is_users_file(filename) and not generated:
                contents[name] = function
        elif not (name.startswith("__") or name in fields or name in _ADDED_BY_FLAX):
            contents[name] = member
    return contents


def _is_users(definition: Any) -> bool:
    return _is_users_module(sys.modules.get(getattr(definition, "__module__", "builtins")))


def _is_users_module(module: types.ModuleType | None) -> bool:
    filename = getattr(module, "__file__", None)
    return module is None or (
        is_users_file(filename) if filename else module.__name__ == "__main__"
    )
