"""The CSV outputs, as a spreadsheet opens them."""

import csv
import io
import itertools
import shutil
import unittest
from xml.etree import ElementTree

from tests import shops
from tests.support import CliTestCase, run_libreoffice

SPANISH = "Artículo;Ventas;Existencias;Días de entrega\nCañería;1.234,5;2,5;3\n=1+1;30;0;2\n"
OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
CSV_IN_SPAIN = "Text - txt - csv (StarCalc):59,34,76,1,,3082"


class SpreadsheetTests(CliTestCase):
    def test_outputs_use_the_input_dialect_and_escape_formulas(self):
        self.assert_run_succeeds(self.write_file(SPANISH + "+a;1;0;1\n-b;1;0;1\n@c;1;0;1\n"))
        self.assertIn(
            "Cañería;reorder;2,5;0;1234,5;3;0,1;411,5;1644;",
            self.snapshot_outputs()["pedido.csv"].decode(),
        )
        for name in ("pedido.csv", "predicciones.csv"):
            self.assertTrue(self.snapshot_outputs()[name].startswith(b"\xef\xbb\xbfproduct;"))
            products = {row["product"] for row in self.read_output_rows(name, ";")}
            self.assertEqual(products, {"Cañería", "'=1+1", "'+a", "'-b", "'@c"})

    def test_no_cell_starts_a_formula_under_any_delimiter(self):
        texts = ["x;=1+1;", "y,@A1", "＝1+1", "z\t+1", "w\n-1", 'v;"=1', "\0=1"]
        rows = [(f"{text}{k}", text, text, text, 30, 0, 3) for k, text in enumerate(texts)]
        header = ["product", "code", "location", "supplier", "sales", "stock", "lead time"]
        for saved_with in ",;":
            path = shops.write_table(
                self.temp_directory / "t.csv", rows, header, delimiter=saved_with
            )
            self.assert_run_succeeds(path)
            for name, separator in itertools.product(["pedido", "semana", "predicciones"], ",;\t"):
                text = self.snapshot_outputs()[f"{name}.csv"].decode("utf-8-sig")
                cells = sum(csv.reader(io.StringIO(text, ""), delimiter=separator), [])
                self.assertEqual([c for c in cells if c.startswith(tuple("=+-@＝\0"))], [])
            self.assertEqual(
                self.parse_input_rows(self.output_directory / "semana.csv")[0][0], "x;=1+1;0"
            )

    @unittest.skipUnless(shutil.which("soffice"), "needs LibreOffice on PATH")
    def test_libreoffice_reads_the_expected_cell_types(self):
        self.assert_run_succeeds(self.write_file(SPANISH))
        run_libreoffice(
            self.output_directory,
            f"--infilter={CSV_IN_SPAIN}",
            "--convert-to",
            "fods",
            "pedido.csv",
        )
        sheet = ElementTree.parse(self.output_directory / "pedido.fods")
        cells = [
            (
                cell.get(OFFICE + "value-type"),
                cell.get(OFFICE + "value") or "".join(cell.itertext()).strip(),
            )
            for cell in sheet.iterfind(".//{*}table-cell")
        ]
        for cell in [
            ("string", "Cañería"),
            ("string", "'=1+1"),
            ("float", "1234.5"),
            ("float", "411.5"),
        ]:
            self.assertIn(cell, cells)
