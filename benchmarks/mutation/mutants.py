"""Finds the one-line changes that can be made to the code that a story runs, and makes one in memory."""

import __future__

import ast
import collections
import contextlib
import copy
import functools
import gc
import re
import sys
import threading
import types
from pathlib import Path
from typing import NamedTuple

_CONTENT = re.compile(
    r"message|msg|content|text|prompt|instruction|tool|call|arg|result|output|input|response|answer|item|part|block"
    r"|chunk|delta|event|history|session|memory|state|summar|approv|interrupt|handoff|step|write|value",
    re.IGNORECASE,
)
"""A line with none of these words seldom handles content, and playing it would mostly waste time."""
_BOOKKEEPING = re.compile(r"\blog(ger|ging)?[._]|\bwarn|span|trac(e|ing)|telemetry|metric|usage", re.IGNORECASE)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.DictComp)
_LOOP_SLICES = {"drop-first": "[1:]", "drop-last": "[:-1]", "reverse": "[::-1]"}


class Mutant(NamedTuple):
    path: str
    node: ast.AST
    operator: str

    @property
    def name(self):
        return f"{self.path.rpartition('site-packages/')[2]}:{self.node.lineno}:{self.node.col_offset}:{self.operator}"

    @property
    def line(self):
        return _source(self.path)[1][self.node.lineno - 1].strip()


@functools.cache
def _source(path):
    text = Path(path).read_text("utf-8")
    return ast.parse(text), text.split("\n")


@contextlib.contextmanager
def counting_lines(folders):
    """Yield, by file, how often each line under these folders is run inside the block."""
    hits = collections.defaultdict(collections.Counter)

    def on_line(frame, event, _argument):
        if event == "line":
            hits[frame.f_code.co_filename][frame.f_lineno] += 1
        return on_line

    def on_call(frame, _event, _argument):
        return on_line if frame.f_code.co_filename.startswith(folders) else None

    before = sys.gettrace(), threading.gettrace()
    threading.settrace(on_call)
    sys.settrace(on_call)
    try:
        yield hits
    finally:
        sys.settrace(before[0])
        threading.settrace(before[1])


def mutants_of(path, hits):
    """Yield the mutants of a file on lines that were run, inside functions."""
    tree, lines = _source(path)

    def visit(parent, in_function):
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.stmt) and hits.keys().isdisjoint(range(node.lineno, node.end_lineno + 1)):
                continue
            if isinstance(node, ast.Raise | ast.Assert | ast.arguments):
                continue
            if in_function and hits.get(getattr(node, "lineno", None)):
                line = lines[node.lineno - 1]
                if _BOOKKEEPING.search(line) and isinstance(node, ast.Expr | ast.Assign | ast.keyword):
                    continue
                if _CONTENT.search(line) or isinstance(node, ast.Continue | ast.Break):
                    yield from (Mutant(path, node, operator) for operator in _operators(node, hits))
            yield from visit(node, in_function or isinstance(node, _FUNCTIONS))

    return visit(tree, False)


def _operators(node, hits):
    """Return the changes that suit a node, less those that the counts show to change nothing."""
    match node:
        case ast.If(body=[first, *_], orelse=orelse):
            taken = any(hits.get(line) for line in range(first.lineno, first.end_lineno + 1))
            skips_work = hits.get(orelse[0].lineno) if orelse else isinstance(first, ast.Continue | ast.Return)
            was_false = hits.get(first.lineno, 0) < hits[node.lineno]
            return ["never"] * taken + ["always"] * bool(was_false and (taken or skips_work))
        case ast.IfExp():
            return ["invert"]
        case ast.For(body=[first, *_]) if hits.get(first.lineno):
            return list(_LOOP_SLICES)
        case ast.ListComp() | ast.GeneratorExp() | ast.DictComp() if not node.generators[0].is_async:
            return list(_LOOP_SLICES)
        case ast.Expr(value=ast.Call() | ast.Await() | ast.Yield() | ast.YieldFrom()):
            return ["delete", "repeat"]
        case ast.AugAssign():
            return ["delete", "repeat", "overwrite"]
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]) | ast.Continue() | ast.Break() | ast.Delete():
            return ["delete"]
        case ast.BinOp(op=ast.Add()) | ast.BoolOp(op=ast.Or(), values=[_, _]):
            return ["swap"]
        case ast.Subscript(ctx=ast.Load(), slice=ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=1))):
            return ["first-for-last"]
    return []


def _changed(node, operator):
    """Return what takes the node's place. It names the same variables, so that closures keep their shape."""
    node = copy.deepcopy(node)
    match operator:
        case "never":
            node.test = ast.BoolOp(ast.And(), [node.test, ast.Constant(False)])
        case "always":
            node.test = ast.BoolOp(ast.Or(), [node.test, ast.Constant(True)])
        case "invert":
            node.body, node.orelse = node.orelse, node.body
        case "delete":
            return ast.If(ast.Constant(False), [node], [])
        case "repeat":
            return ast.If(ast.Constant(True), [node, node], [])
        case "overwrite":
            return ast.Assign([node.target], node.value)
        case "swap" if isinstance(node, ast.BinOp):
            node.left, node.right = node.right, node.left
        case "swap":
            node.values.reverse()
        case "first-for-last":
            node.slice = ast.Constant(0)
        case _:
            loop = node.generators[0] if isinstance(node, _COMPREHENSIONS) else node
            sliced = ast.parse(f"[*items]{_LOOP_SLICES[operator]}", mode="eval").body
            sliced.value.elts[0].value = loop.iter
            loop.iter = sliced
    return node


def live_functions(folders):
    """Return every function that is defined under these folders, by file."""
    found = collections.defaultdict(list)
    for each in gc.get_objects():
        if type(each) is types.FunctionType and each.__code__.co_filename.startswith(folders):
            found[each.__code__.co_filename].append(each)
    return found


def apply(mutant, functions):
    """Give the functions around the mutant's line their changed code. It cannot be undone, so fork first."""
    tree, line = _source(mutant.path)[0], mutant.node.lineno

    def rebuilt(node):
        """Copy the path to the mutant. To compile quickly, leave out the other members of a module or a class."""
        if node is mutant.node:
            return ast.copy_location(_changed(node, mutant.operator), node)
        if isinstance(node, list):
            return [rebuilt(each) for each in node]
        if not isinstance(node, ast.AST) or (isinstance(node, ast.stmt) and not node.lineno <= line <= node.end_lineno):
            return node
        new = copy.copy(node)
        for name, value in ast.iter_fields(node):
            if name == "body" and isinstance(node, ast.Module | ast.ClassDef) and node in (tree, *tree.body):
                value = [each for each in value if each.lineno <= line <= each.end_lineno]
            setattr(new, name, rebuilt(value))
        return new

    flags = functions[0].__code__.co_flags & __future__.annotations.compiler_flag if functions else 0
    module = compile(ast.fix_missing_locations(rebuilt(tree)), mutant.path, "exec", flags, dont_inherit=True)
    codes = {(code.co_qualname, code.co_firstlineno): code for code in _nested(module)}
    for function in functions:
        old = function.__code__
        function.__code__ = codes.get((old.co_qualname, old.co_firstlineno), old)


def _nested(code):
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield each
            yield from _nested(each)
