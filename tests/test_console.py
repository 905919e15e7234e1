"""Console output."""

import os
import subprocess
import sys
import unittest

from tests import shops
from tests.support import (
    DATA_DIRECTORY,
    HEADER,
    SAMPLE_PATH,
    SCRIPT_PATH,
    TIMEOUT_SECONDS,
    CliTestCase,
)

NAMES = [
    "Cañería",
    "Cafe\u0301",
    "螺丝钉" * 30,
    "Long " * 40,
    "\x1b[2J\x07\x9b\u202eBell\0",
    '"Two\nlines"',
]


class ConsoleTests(CliTestCase):
    def test_unusual_names_are_aligned_printable_and_within_100_columns(self):
        rows = [f"{name},{k + 9},{k},3,{k % 2}\n" for k, name in enumerate(NAMES)]
        rows += [f"{name},10,{stock},3,\n" for name in NAMES for stock in ("0", "")]
        lines = self.assert_run_succeeds(self.write_file(HEADER + "".join(rows))).stdout.split("\n")
        self.assertTrue(all(map(str.isprintable, lines)))
        self.assertLessEqual(max(map(len, lines)), 100)
        self.assertEqual(len(set(map(len, lines[1:8]))), 1)

    def test_large_table_is_truncated_with_counts(self):
        rows = [[row * k % 7 for k in range(61)][::-1] for row in range(30)]
        path = shops.write_table(
            self.temp_directory / "t.csv", rows, [f"band_{k}" for k in range(61)]
        )
        out = self.assert_run_succeeds(path, "--target", "band_0", "--epochs", 2).stdout
        self.assertLessEqual(max(map(len, out.splitlines())), 100)
        self.assertRegex(out, r"30 rows, such as these(\n.*){5}and \d+ more columns\n")
        self.assertIn("... and 55 more in the report", out)

    def test_column_named_note_is_an_ordinary_column(self):
        path = self.write_file("who,x,note\nAna,1,2\nEva,2,4\nLeo,3,6\nPaz,4,\n")
        lines = self.assert_run_succeeds(path, "--target", "note").stdout.splitlines()
        self.assertEqual(lines[4:6], ["  Leo  3     6", "  Paz  4"])

    def test_output_ends_with_the_order_and_the_files(self):
        out = self.assert_run_succeeds(
            DATA_DIRECTORY / "historial.csv", "--decide", DATA_DIRECTORY / "esta_semana.csv"
        ).stdout
        order, ending = self.read_output_rows("pedido.csv"), out.split("WHAT TO ORDER")[1]
        self.assertIn(f"reorder {len(order) - 1} and check 1 by hand", ending)
        self.assertRegex(ending, f"{order[0]['product']} +{order[0]['order_quantity']} ")
        self.assertIn(str(self.output_directory), ending)

    def test_unencodable_character_is_replaced(self):
        result = self.run_subprocess(SAMPLE_PATH, env={"PYTHONIOENCODING": "ascii"})
        self.assertIn("Epoch 6/30 ? errors 0", result.stdout)

    @unittest.skipIf(sys.platform == "win32", "needs a pseudo-terminal")
    def test_progress_is_shown_only_on_a_terminal(self):
        command, (screen, terminal) = [sys.executable, SCRIPT_PATH, SAMPLE_PATH], os.openpty()
        pipes = {"stdout": subprocess.PIPE, "stderr": terminal}
        subprocess.run(command, cwd=self.temp_directory, timeout=TIMEOUT_SECONDS, **pipes)
        os.close(terminal)
        self.assertRegex(os.read(screen, 999), rb"(?s)Reading.*Learning.*Writing.*\r +\r$")
        os.close(screen)
        self.assertEqual(self.run_subprocess(SAMPLE_PATH).stderr, "")

    def test_excess_warnings_appear_only_in_the_report(self):
        self.write_file(
            SAMPLE_PATH.read_text() + "Twice,9,0,9,\nTwice,9,1,9,\nIdle,0,0,9,\n", "s/productos.csv"
        )
        for week in range(30):
            rows = f"A{week},,1,3,5\nB{week},30,,3,5\nC{week},30,{week},3,40\nTotal,1,1,,\n"
            self.write_file(
                HEADER.replace("reorder", "order_quantity") + rows, f"s/decisiones/{week}.csv"
            )
        out = self.assert_run_succeeds(self.temp_directory / "s").stdout
        self.assertIn(b"29.csv: skipped 1 row", self.snapshot_outputs()["informe.html"])
        self.assertNotIn("29.csv", out)
        for part in (
            "more in the report",
            "weight of",
            "Reorder when",
            "trust",
            "TIES",
            "check 1 by hand",
        ):
            self.assertIn(part, out)
