"""Shared fixtures: a temporary directory, and helpers that run the program in it."""

import contextlib
import csv
import datetime
import io
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import NamedTuple

import perceptron_reponer as pr
from tests import shops

ROOT = Path(__file__).parent.parent
SCRIPT_PATH = ROOT / "perceptron_reponer.py"
DATA_DIRECTORY = ROOT / "datos"
SAMPLE_PATH = DATA_DIRECTORY / "productos.csv"
HEADER = "product,monthly_sales,stock,supplier_lead_time,reorder\n"
STOCK = "product,monthly_sales,stock,supplier_lead_time\n"
TIMEOUT_SECONDS = 120  # seconds that a test waits for another process


class RunResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def unwrapped_stdout(self):
        return " ".join(self.stdout.split())


class CliTestCase(unittest.TestCase):
    def setUp(self):
        self.temp_directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.output_directory = self.temp_directory / "salida"

    def write_file(self, text, name="table.csv", encoding="utf-8"):
        path = self.temp_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return path

    def write_history(self, policy_name, count=300, label_noise=0.05, seed=1):
        rows = shops.simulate_rows(policy_name, count, random.Random(seed), label_noise)
        return shops.write_table(self.temp_directory / "shop.csv", rows)

    def run_main(self, *argv):
        """Run `main` in this process."""
        stdout, stderr = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
            try:
                exit_code = pr.main(["--out", str(self.output_directory), *map(str, argv)])
            except SystemExit as error:
                exit_code = error.code
        return RunResult(exit_code, stdout.getvalue(), stderr.getvalue())

    def assert_run_succeeds(self, *argv):
        result = self.run_main(*argv)
        self.assertEqual((result.exit_code, result.stderr), (0, ""))
        return result

    def assert_run_fails(self, argv, *phrases, exit_code=1):
        """Assert that the run fails with `phrases` in its message, and changes no output."""
        before = self.snapshot_outputs()
        result = self.run_main(*argv)
        self.assertEqual(result.exit_code, exit_code, result.stderr)
        for phrase in phrases:
            self.assertIn(phrase, result.stderr)
        self.assertEqual(self.snapshot_outputs(), before)
        return result

    def run_subprocess(self, *argv, script=SCRIPT_PATH, python=sys.executable, **kwargs):
        """Run the script as a user does, in a process of its own."""
        kwargs = {
            "cwd": self.temp_directory,
            "encoding": "utf-8",
            "errors": "replace",
            "timeout": TIMEOUT_SECONDS,
        } | kwargs
        kwargs["env"] = os.environ | {"PYTHONIOENCODING": "utf-8"} | kwargs.get("env", {})
        done = subprocess.run([python, script, *map(str, argv)], capture_output=True, **kwargs)
        self.assertNotIn("Traceback", done.stderr)
        return RunResult(done.returncode, done.stdout, done.stderr)

    def parse_input_rows(self, *argv):
        """Return each row's name, features and answer as imported, with None for NaN."""
        shop = read_shop(*argv)
        decisions = shop.product_rows + shop.decide_rows
        products = pr.list_products(decisions)
        columns = [product.name for product in products], *pr.build_features(products)
        rows = zip(*columns, [decision.reorder for decision in decisions])
        return [[None if is_nan(value) else value for value in row] for row in rows]

    def run_and_read_order(self, *argv, separator=","):
        """Return the rows of pedido.csv, by product."""
        self.last_result = self.assert_run_succeeds(*argv)
        return {row["product"]: row for row in self.read_output_rows("pedido.csv", separator)}

    def run_and_read_quantities(self, *argv, separator=","):
        """Return each listed product's quantity, or "check"."""
        order = self.run_and_read_order(*argv, separator=separator).items()
        return {name: row["order_quantity"] or row["status"] for name, row in order}

    def read_output_rows(self, name, separator=","):
        with open(self.output_directory / name, encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file, delimiter=separator))

    def snapshot_outputs(self):
        return {
            path.name: path.read_bytes()
            for path in self.output_directory.glob("*")
            if path.is_file()
        }


class ShopTestCase(CliTestCase):
    """A shop whose saw sells 2 a day and whose axe sells 1. With 5 saws in stock and 8 days
    to deliver, the order is 2 × (8 + 7 + 30) - 5 = 85 saws. The 40 axes wait."""

    STOCK = "code,product,stock\nS1,Saw,5\nA1,Axe,40\n"
    DEFAULT_ORDER = {"Saw": "85"}

    def setUp(self):
        super().setUp()
        self.shop_directory = self.write_file("--lead-time 8", "datos/opciones.txt").parent
        self.write_exports()

    def build_sales_lines(self, template="{},S1,2\n{},A1,1\n", days=28, end=0):
        """Return `template` for each of `days` dates, up to `end` days after 2026-09-30."""
        return "".join(
            template.replace("{}", str(get_date(end - k))) for k in reversed(range(days))
        )

    def write_exports(
        self, stock=None, sales=None, extra_rows="", header="date,code,quantity\n", **when
    ):
        self.write_file(stock or self.STOCK, "datos/productos.csv")
        self.write_file(
            sales or header + self.build_sales_lines(**when) + extra_rows, "datos/ventas.csv"
        )

    def run_shop(self, *argv, **kwargs):
        return self.run_and_read_quantities(self.shop_directory, *argv, **kwargs)

    def read_sheet_cell(self, product, column):
        return next(
            row[column] for row in self.read_output_rows("semana.csv") if row["product"] == product
        )


def get_date(after):
    return datetime.date(2026, 9, 30) + datetime.timedelta(after)


def run_libreoffice(directory, *arguments):
    profile = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", *arguments]
    subprocess.run(command, cwd=directory, capture_output=True, check=True, timeout=TIMEOUT_SECONDS)


def find_pythons(*minors):
    """Return the installed Python 3 executables that have these minor versions."""
    found = filter(None, (shutil.which(f"python3.{minor}") for minor in minors))
    kwargs = {"capture_output": True, "timeout": TIMEOUT_SECONDS}
    return [python for python in found if not subprocess.run([python, "-V"], **kwargs).returncode]


def is_nan(value):
    return isinstance(value, float) and math.isnan(value)


def read_shop(*argv):
    return pr.read_shop(pr.parse_options(list(map(str, argv))).import_options)


def build_decisions(rows):
    """Return records for simulated `rows` of (name, sales, stock, lead time, label)."""
    return [pr.Decision(pr.Product(*row[:4], key=row[0]), float(row[4])) for row in rows]


def copy_directory(source, target):
    """Copy contents only: Wine lacks the call that also copies a file's attributes."""
    shutil.copytree(source, target, copy_function=shutil.copyfile, dirs_exist_ok=True)


def make_failing(function, call_index, error, after=False):
    """Wrap `function` so that the call `call_index` raises `error`, before or `after` it runs."""
    calls = iter(range(999))

    def call_or_fail(*arguments):
        if next(calls) != call_index:
            return function(*arguments)
        if after:
            function(*arguments)
        raise error

    return call_or_fail
