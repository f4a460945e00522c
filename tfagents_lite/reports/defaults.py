"""The default of each of the library's settings, read from its source.

A run's config.gin lacks the settings that are newer than it, and the defaults that are
classes. A report may not import TensorFlow, so it cannot ask the classes themselves.
"""

import ast
import functools
from pathlib import Path
from typing import Any

# In a checkout these two are links, which `rglob` does not follow.
_FOLDERS = (".", "agents", "replay")


@functools.cache
def defaults() -> dict[str, Any]:
    """Returns them by names such as 'DQNAgent.gamma', as `configs` would read them."""
    package = Path(__file__).parents[1]
    paths = {path for folder in _FOLDERS for path in (package / folder).rglob("*.py")}
    modules = [ast.parse(path.read_bytes()) for path in sorted(paths)]
    classes = {
        n.name: n for m in modules for n in m.body if isinstance(n, ast.ClassDef)
    }
    importable = {k: v for module in modules for k, v in _constants(module).items()}
    return {
        f"{node.name}.{argument}": _value(expression, constants)
        for module in modules
        for constants in [importable | _constants(module)]
        for node in module.body
        if isinstance(node, ast.ClassDef | ast.FunctionDef)
        if any("gin.configurable" in ast.unparse(d) for d in node.decorator_list)
        for argument, expression in _arguments(node, classes).items()
    }


def _arguments(
    node: ast.ClassDef | ast.FunctionDef, classes: dict[str, ast.ClassDef]
) -> dict[str, ast.expr]:
    """Returns the defaults of a function, of a constructor, or of a dataclass's fields."""
    if isinstance(node, ast.FunctionDef):
        positional = zip(reversed(node.args.args), reversed(node.args.defaults))
        keyword_only = zip(node.args.kwonlyargs, node.args.kw_defaults)
        return {name.arg: x for name, x in [*positional, *keyword_only] if x}
    fields: dict[str, ast.expr] = {}
    for base in classes.keys() & map(ast.unparse, node.bases):
        fields |= _arguments(classes[base], classes)
    for member in node.body:
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            return _arguments(member, classes)
        if isinstance(member, ast.AnnAssign) and member.value:
            fields[ast.unparse(member.target)] = member.value
    return fields


def _constants(module: ast.Module) -> dict[str, ast.expr]:
    assignments = [node for node in module.body if isinstance(node, ast.Assign)]
    return {ast.unparse(node.targets[0]): node.value for node in assignments}


def _value(expression: ast.expr, constants: dict[str, ast.expr]) -> Any:
    """Evaluates a literal, a constant, or the name of a class or function."""
    if not isinstance(expression, ast.Name | ast.Attribute):
        value = ast.literal_eval(expression)
        return list(value) if isinstance(value, tuple) else value
    name = ast.unparse(expression)
    if name in constants:
        return _value(constants[name], constants)
    return "@" + name.rpartition(".")[2]
