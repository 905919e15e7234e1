"""The module's structure: its sections, and their dependencies."""

import ast
import re
import sys
import unittest

from tests.support import SCRIPT_PATH

TEXT = SCRIPT_PATH.read_text("utf-8")
TREE = ast.parse(TEXT)
DEFINITIONS = ast.FunctionDef | ast.ClassDef
STARTS = [k for k, line in enumerate(TEXT.splitlines(), 1) if re.match(r"# \d\. ", line)]


def find_section(node):
    return sum(start <= node.lineno for start in STARTS)


def find_nodes(kind, first=1, last=9):
    return [n for n in ast.walk(TREE) if isinstance(n, kind) and first <= find_section(n) <= last]


class StructureTests(unittest.TestCase):
    def test_section_uses_only_earlier_sections(self):
        homes = {
            node.name: find_section(node) for node in TREE.body if isinstance(node, DEFINITIONS)
        }
        for node in TREE.body:
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.TypeAlias):
                stored = (n for n in ast.walk(node) if isinstance(n, ast.Name))
                homes |= {
                    n.id: find_section(n)
                    for n in stored
                    if n.id[0].isupper() and isinstance(n.ctx, ast.Store)
                }
        loads = [node for node in find_nodes(ast.Name) if isinstance(node.ctx, ast.Load)]
        self.assertEqual(len(STARTS), 9)
        self.assertEqual([n.id for n in loads if homes.get(n.id, 0) > find_section(n)], [])

    def test_first_three_sections_are_pure_and_only_the_last_uses_argparse(self):
        outside = {"open", "print", "input", "Path", "os", "sys", "csv"}
        self.assertEqual({node.id for node in find_nodes(ast.Name, 1, 3)} & outside, set())
        self.assertNotIn("argparse", {node.id for node in find_nodes(ast.Name, 1, 8)})

    def test_first_three_sections_hold_no_messages(self):
        docstrings = {node.value for node in find_nodes(ast.Expr)}
        texts = [
            str(node.value) for node in find_nodes(ast.Constant, 1, 3) if node not in docstrings
        ]
        self.assertEqual([text for text in texts if re.search(r"\w+ \w+ \w", text)], [])

    def test_perceptron_comes_first_and_no_function_is_long(self):
        functions = find_nodes(ast.FunctionDef)
        self.assertLessEqual(next(f.end_lineno for f in functions if f.name == "entrenar"), 170)
        self.assertLessEqual(max(f.end_lineno - f.lineno + 1 for f in functions), 40)

    def test_only_the_standard_library_is_imported(self):
        names = {alias.name for node in find_nodes(ast.Import, 0) for alias in node.names}
        names |= {node.module.partition(".")[0] for node in find_nodes(ast.ImportFrom, 0)}
        self.assertLessEqual(names, sys.stdlib_module_names)
