"""Every error message and note has an entry in the page of messages, and no entry is stale."""

import ast
import re
import unittest

import perceptron_reponer as pr
from tests.support import ROOT, SCRIPT_PATH

TREE = ast.parse(SCRIPT_PATH.read_text("utf-8"))
ERROR_CONSTRUCTORS = "InputError", "UsageError", "parser.error"
PAGE = (ROOT / ".docs" / "messages.md").read_text("utf-8")
ERRORS_PAGE, _, NOTES_PAGE = PAGE.partition("## Why a line is to check")


def list_documented_phrases(text):
    """Return the quoted phrases in the first column of each table of `text`."""
    cells = re.findall(r"(?m)^\| (`.*?`) \|", text)
    return [*re.findall("`(.*?)`", cell) for cell in cells]


def join_literals(node):
    """Return the string literals under `node`, joined so that no phrase can span two."""
    constants = (child.value for child in ast.walk(node) if isinstance(child, ast.Constant))
    return "\n".join(value for value in constants if isinstance(value, str))


def list_error_messages():
    """Return the text of each raised error, schema error and cell error."""
    nodes = list(ast.walk(TREE))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    raised = [call for call in calls if ast.unparse(call.func) in ERROR_CONSTRUCTORS]
    [schema] = [node for node in nodes if getattr(node, "name", "") == "find_schema_errors"]
    yields = [node for node in ast.walk(schema) if isinstance(node, ast.Yield)]
    messages = list(map(join_literals, raised + yields))
    messages += [parser.error_message for parser in pr.FIELD_PARSERS.values()]
    messages += [*pr.MISSING_FIELD_MESSAGES.values(), *pr.AMBIGUITY_MESSAGES.values()]
    return list(filter(None, [*messages, pr.SALES_DAYS_HINT, pr.SALES_LAYOUT_HINT]))


class MessageTests(unittest.TestCase):
    def assert_documented(self, messages, page):
        phrases = list_documented_phrases(page)
        missing = [text for text in messages if not any(phrase in text for phrase in phrases)]
        self.assertEqual(missing, [])

    def test_every_error_has_an_entry(self):
        self.assertGreater(len(messages := list_error_messages()), 70)
        self.assert_documented(messages, ERRORS_PAGE)

    def test_every_reason_has_a_note_with_an_entry(self):
        self.assert_documented([pr.REASON_NOTES[reason] for reason in pr.Reason], NOTES_PAGE)

    def test_every_entry_quotes_the_module(self):
        docstrings = {node.value for node in ast.walk(TREE) if isinstance(node, ast.Expr)}
        constants = (node for node in ast.walk(TREE) if isinstance(node, ast.Constant))
        text = "\n".join(str(node.value) for node in constants if node not in docstrings)
        self.assertEqual([each for each in list_documented_phrases(PAGE) if each not in text], [])
