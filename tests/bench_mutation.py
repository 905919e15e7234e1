"""Mutation score: the fraction of small random changes to the module that the tests detect.

Run: python -m tests.bench_mutation SEED COUNT_PER_SECTION

Each mutant changes a constant, changes a comparison or drops a term. It is run against the
tests that execute the changed line, fastest first, in a temporary copy of the project.
"""

import ast
import copy
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from bisect import bisect
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent
MODULE_NAME = "perceptron_reponer.py"
TIMEOUT_SECONDS = 300
COMPARISON_SWAPS = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
}


def iterate_tests(suite):
    for item in suite:
        yield from iterate_tests(item) if isinstance(item, unittest.TestSuite) else [item]


def record_coverage():
    """Print each test's duration, name and executed lines of the module, as JSON."""
    monitoring, records, executed_lines = sys.monitoring, [], set()
    tests = list(iterate_tests(unittest.defaultTestLoader.discover(".")))

    def record_line(code, line_number):
        if code.co_filename.endswith(MODULE_NAME):
            executed_lines.add(line_number)
        return monitoring.DISABLE

    monitoring.use_tool_id(monitoring.COVERAGE_ID, "mutation")
    monitoring.register_callback(monitoring.COVERAGE_ID, monitoring.events.LINE, record_line)
    monitoring.set_events(monitoring.COVERAGE_ID, monitoring.events.LINE)
    for test in (test for test in tests if test.id().startswith("tests.")):
        for value in vars(sys.modules["perceptron_reponer"]).copy().values():
            getattr(value, "cache_clear", int)()
        executed_lines.clear()
        monitoring.restart_events()
        start_time = time.perf_counter()
        test.run()
        records.append((time.perf_counter() - start_time, test.id(), sorted(executed_lines)))
    print(json.dumps(sorted(records)))


def mutate_node(node, rng):
    """Return a changed copy of `node`, or None if no mutation operator applies."""
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return ast.Constant(value * 2 if value > 1 or 0 < value < 1 else value + 1)
        case ast.Compare(ops=[operator, *others]) if type(operator) in COMPARISON_SWAPS:
            return ast.Compare(
                node.left, [COMPARISON_SWAPS[type(operator)](), *others], node.comparators
            )
        case ast.BoolOp(values=values):
            remaining = copy.copy(values)
            del remaining[rng.randrange(len(values))]
            return ast.BoolOp(node.op, remaining) if remaining[1:] else remaining[0]
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div()):
            return node.left
    return None


def replace_source(source, node, replacement):
    lines = source.encode().splitlines(keepends=True)
    before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
    after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
    return before + f"({ast.unparse(replacement)})".encode() + after


def find_affected_lines(tree, node):
    """Return the lines of `node`, or for a module constant the lines that read it."""
    statement = next(item for item in tree.body if item.lineno <= node.lineno <= item.end_lineno)
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return set(range(node.lineno, node.end_lineno + 1))
    names = [item for item in ast.walk(statement) if isinstance(item, ast.Name)]
    assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return {item.lineno for item in ast.walk(tree) if getattr(item, "id", None) in assigned}


def sample_mutants(source, tree, seed, count_per_section):
    rng, by_section = random.Random(seed), defaultdict(list)
    starts = [n for n, line in enumerate(source.splitlines(), 1) if re.match(r"# \d\. ", line)]
    for node in ast.walk(tree):
        if replacement := mutate_node(node, rng):
            by_section[bisect(starts, node.lineno)].append((node, replacement))
    for section in range(1, len(starts) + 1):
        candidates = by_section[section]
        yield from rng.sample(candidates, min(count_per_section, len(candidates)))


def is_detected(directory, test_names):
    command = [sys.executable, "-B", "-m", "unittest", "-f", *test_names]
    try:
        result = subprocess.run(
            command, cwd=directory, capture_output=True, timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return True
    return result.returncode != 0


def main(seed, count_per_section):
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory, "project")
        shutil.copytree(ROOT, directory, ignore=shutil.ignore_patterns("__pycache__", ".*cache"))
        command = [sys.executable, "-B", "-m", "tests.bench_mutation"]
        coverage = json.loads(subprocess.check_output(command, cwd=directory).splitlines()[-1])
        source = (directory / MODULE_NAME).read_text("utf-8")
        tree, results = ast.parse(source), []
        for node, replacement in sample_mutants(source, tree, seed, count_per_section):
            affected = find_affected_lines(tree, node)
            names = [name for _, name, lines in coverage if not affected.isdisjoint(lines)]
            (directory / MODULE_NAME).write_bytes(replace_source(source, node, replacement))
            results.append(is_detected(directory, names))
            if not results[-1]:
                change = f"{ast.unparse(node)} -> {ast.unparse(replacement)}"
                print(f"survived, line {node.lineno}: {change}", flush=True)
    print(f"detected {sum(results)} of {len(results)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:])) if sys.argv[1:] else record_coverage()
