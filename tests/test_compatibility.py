"""Older Python versions, Windows, and files saved with earlier releases."""

import csv
import errno
import hashlib
import re
from unittest import mock

import perceptron_reponer as pr
from tests import stored_sheets
from tests.support import DATA_DIRECTORY, SAMPLE_PATH, CliTestCase, copy_directory, find_pythons

# The tables of the first release, by the start of their SHA-256, and its commands for them.
FIRST_RELEASE = {
    "productos.csv": "bf9736da68bf",
    "historial.csv": "1efebfc4068d",
    "esta_semana.csv": "6325b42ea412",
    "recta.csv": "115a839bacf6",
    "suma.csv": "c81dca77288f",
    "limonada.csv": "34e80860ed77",
}
FIRST_COMMANDS = [
    (12, "productos.csv"),
    (624, "historial.csv --decide esta_semana.csv"),
    (2000, "recta.csv --target side"),
    (1001, "suma.csv --target sum"),
    (365, "limonada.csv --target NumberSold --hidden 4"),
]


class CompatibilityTests(CliTestCase):
    def test_older_python_names_the_required_version(self):
        if not (older := find_pythons(*range(8, 15))):
            self.skipTest("needs a Python from 3.8 to 3.14 on PATH")
        for python in older:
            result = self.run_subprocess(python=python)
            self.assertEqual(result.exit_code, 1)
            self.assertRegex(result.stderr, r"Python 3\.15 or later .* https://www\.python\.org")

    def test_windows_closed_pipe_is_silent(self):
        closed = mock.patch("builtins.print", side_effect=OSError(errno.EINVAL, "Invalid argument"))
        with (
            open(self.temp_directory / "pipe", "w") as pipe,
            mock.patch("sys.stdout", pipe),
            closed,
        ):
            self.assertEqual(pr.main([str(SAMPLE_PATH), "--out", str(self.output_directory)]), 0)

    def test_windows_code_page_console_shows_the_output(self):
        result = self.run_subprocess(
            DATA_DIRECTORY / "tienda", env={"PYTHONIOENCODING": "cp1252"}, encoding="cp1252"
        )
        self.assertIn("monthly_sales / 30 × (supplier_lead_time + 7)", result.stdout)

    def test_format_1_tables_open_whole(self):
        for name, digest in FIRST_RELEASE.items():
            content = (DATA_DIRECTORY / name).read_bytes().replace(b"\r\n", b"\n")
            self.assertEqual(hashlib.sha256(content).hexdigest()[:12], digest, name)
        for rows, command in FIRST_COMMANDS:
            self.assert_run_succeeds(
                *(DATA_DIRECTORY / word if ".csv" in word else word for word in command.split())
            )
            self.assertEqual(len(self.read_output_rows("predicciones.csv")), rows)

    def test_format_1_order_opens_as_rows_to_decide(self):
        saved = (
            "\ufeffproduct;status;stock;on_order;monthly_sales;supplier_lead_time;days_of_cover;"
            "reorder_point;order_quantity;note\r\n'=A;reorder;2,5;0;30;3;2,5;10;38;\r\n"
            "B;check;;0;9;5;;;;missing stock\r\n"
        )
        order = self.run_and_read_quantities(SAMPLE_PATH, "--decide", self.write_file(saved))
        self.assertEqual(order, {"'=A": "38", "B": "check"})

    def test_stored_sheets_of_each_format_open_whole(self):
        self.assertEqual(len(directories := sorted(stored_sheets.STORED.iterdir())), 6)
        for stored in directories:
            copy_directory(stored, (shop := self.temp_directory / stored.name) / "decisiones")
            stored_sheets.write_exports(shop, 6, stored.name.rpartition("-")[2])
            self.assert_run_succeeds(shop)
            texts = [path.read_text("utf-8-sig").splitlines() for path in stored.iterdir()]
            rows = [row for text in texts for row in csv.DictReader(text) if row["order_quantity"]]
            self.assertGreater(len(rows), 40)
            self.assertCountEqual(
                [
                    (r["product"], r["expected"])
                    for r in self.read_output_rows("predicciones.csv")[:-8]
                ],
                [(r["product"], str(int(r["order_quantity"] != "0"))) for r in rows],
            )

    def test_format_2_sheets_may_be_dated_in_the_future(self):
        copy_directory(
            stored_sheets.STORED / "version-2-totals", self.temp_directory / "decisiones"
        )
        for path in self.temp_directory.glob("decisiones/*"):
            path.write_bytes(re.sub(rb"2026-..-01", b"2026-10-31", path.read_bytes()))
        stored_sheets.write_exports(self.temp_directory, 6, "totals")
        self.assert_run_succeeds(self.temp_directory)
        self.assertEqual(len(self.read_output_rows("predicciones.csv")), 7 * 8)
