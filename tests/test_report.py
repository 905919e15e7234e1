"""The report."""

import datetime
import itertools
import os
import re
import shutil
import subprocess
import unittest

from tests.support import DATA_DIRECTORY, SAMPLE_PATH, STOCK, TIMEOUT_SECONDS, CliTestCase

MARKUP = "<img src=x onerror=document.title=1><script>document.title=2</script>"


def extract_text(markup):
    return " ".join(re.sub("<.*?>", " ", markup).split())


class ReportTests(CliTestCase):
    def run_and_read_report(self, *argv):
        self.assert_run_succeeds(*argv)
        return (self.output_directory / "informe.html").read_text("utf-8")

    def run_chromium(self, action):
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
        flags += " disable-component-update disable-sync no-pdf-header-footer"
        flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command = ["chromium", *(f"--{flag}" for flag in flags.split()), action]
        command += [f"--user-data-dir={self.temp_directory / 'profile'}"]
        command += [(self.output_directory / "informe.html").as_uri()]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        ).stdout

    def test_sections_are_ordered_and_nothing_is_fetched(self):
        page = self.run_and_read_report(
            DATA_DIRECTORY / "historial.csv", "--decide", DATA_DIRECTORY / "esta_semana.csv"
        )
        parts = [
            "What to order",
            "To check by hand",
            "Why each line is ordered",
            "Date:",
            "The rule that orders",
            "needless reorder",
            "Training: 30 epochs",
            "How well the perceptron does",
            "disagrees with most",
        ]
        positions = [page.index(part) for part in parts]
        self.assertEqual(positions, sorted(positions))
        self.assertNotRegex(page, r"<script|src=|href=|url\(|http")

    def test_each_task_has_its_chart(self):
        for argv, first in [
            ([SAMPLE_PATH], "Stock against the reorder point of the perceptron"),
            (
                [DATA_DIRECTORY / "recta.csv", "--target", "side"],
                "The decision boundary (a sample of 400 rows)",
            ),
            (
                [DATA_DIRECTORY / "suma.csv", "--target", "sum"],
                "Predicted against actual (a sample of 400 rows)",
            ),
        ]:
            captions = re.findall("<figcaption>(.*?)<", self.run_and_read_report(*argv))
            self.assertEqual(captions[1:], [first])

    def test_bars_and_epoch_chart_are_drawn_to_scale(self):
        page = self.run_and_read_report(SAMPLE_PATH)
        bars = re.findall(r'<rect class="(\w+)" x="(.*?)%" width="(.*?)%"', page)
        for (sign, x, width), weight in zip(bars, [0.25, -0.74, 0.28, -0.06], strict=True):
            self.assertEqual(sign, "positive" if weight > 0 else "negative")
            self.assertAlmostEqual(float(width), 50 * abs(weight) / 0.74, delta=0.5)
            self.assertAlmostEqual(float(x) + float(width) * (weight < 0), 50, delta=0.1)
        chart = page.split("Errors in each epoch")[1].split("</svg>")[0]
        ticks = re.findall(r'translate\(\d+ (\d+)\)[^>]*"end">(\d+)', chart)
        (zero, _), *_, (top, maximum) = [(int(y) - 4, int(label)) for y, label in ticks]
        heights = map(float, re.findall(r" ([\d.]+)h", chart.split('class="dot"')[1]))
        errors = [round((zero - y) / (zero - top) * maximum, 1) for y in heights]
        self.assertEqual(errors, [7, 5, 4, 2, 2] + [0] * 25)

    def test_point_labels_name_each_row_and_do_not_overlap(self):
        page = self.run_and_read_report(SAMPLE_PATH)
        labels = re.findall(r'"label"><text transform="translate\((\d+) (\d+)\).*?>(.*?)<', page)
        self.assertEqual(len(labels), 12)
        self.assertIn("Ball-peen hammer", [text for *_, text in labels])
        for (x1, y1, text), (x2, y2, _) in itertools.permutations(labels, 2):
            is_on_one_line = abs(int(y1) - int(y2)) < 6
            self.assertFalse(is_on_one_line and 0 <= int(x2) - int(x1) < 4 * len(text), text)

    def test_reorder_points_are_drawn_below_the_boundary(self):
        page = self.run_and_read_report(SAMPLE_PATH)
        paths = dict(
            re.findall(
                r'class="(\w+)" d="(.*?)"', page.split("Stock against")[1].split("</svg>")[0]
            )
        )
        x0, y0, x1, y1 = map(float, re.findall(r"[\d.]+", paths["line"]))
        for kind, count, below in [("triangle", 7, True), ("circle", 5, False)]:
            points = [
                (float(x), float(y)) for x, y in re.findall(r"M([\d.]+) ([\d.]+)", paths[kind])
            ]
            sides = [y > y0 + (y1 - y0) * (x - x0) / (x1 - x0) for x, y in points]
            self.assertEqual(sides, [below] * count)

    def test_only_the_buyers_table_is_truncated(self):
        page = self.run_and_read_report(
            self.write_file(STOCK + "".join(f"P{k},30,0,9\n" for k in range(2003)))
        )
        buyers, suppliers = page.split('<section class="page">')
        self.assertEqual(len(re.findall(r">P\d+<", buyers)), 2000)
        self.assertIn("... and 3 more", buyers)
        self.assertEqual(len(re.findall(r">P\d+<", suppliers)), 2003)
        self.assertIn("Total: 2,003 lines, 92138 units.", suppliers)

    def test_order_table_explains_each_line(self):
        page = self.run_and_read_report(
            self.write_file("product,sales,stock,on_order,lead time\nNail,120,50,8,20\n")
        )
        self.assertIn(
            "Why each line is ordered product stock on order monthly sales days of cover "
            "supplier lead time reorder point order quantity Nail 50 8 120 14.5 20 108 170",
            extract_text(page),
        )

    def test_each_supplier_page_has_only_its_lines(self):
        rows = "007,Nail,30,0,3,Ace,0.125,25\nx-1,Glue,60,2,3,Bo & <Co>,4.5,\n9,Tape,30,0,3,Ace,,\n"
        rows += "5,Rope,30,,3,Ace,1,\n6,Full,30,99,3,Ace,1,\n"
        header = "code,product,sales,stock,lead time,supplier,cost,pack\n"
        os.utime(
            path := self.write_file(header + rows), (0, datetime.datetime(2026, 9, 30).timestamp())
        )
        page = self.run_and_read_report(path)
        pages = re.findall(r'(?s)<section class="page">(.*?)</section>', page)
        pages = [re.sub('<th class="caption".*?</th>', "", page) for page in pages]
        head = "Date: 2026-09-30 code product order quantity unit cost amount"
        self.assertEqual(
            list(map(extract_text, pages)),
            [
                f"Order for Ace {head} 007 Nail 50 0.125 6.25 9 Tape 40 "
                "Total: 2 lines, 90 units, amount 6.25, not counting 1 line with no cost.",
                f"Order for Bo &amp; &lt;Co&gt; {head} x-1 Glue 78 4.50 351.00 "
                "Total: 1 line, 78 units, amount 351.00.",
            ],
        )
        self.assertIn("Reorder report, 2026-09-30 What to order Of 5 products", extract_text(page))
        self.assertIn("Total: 3 lines, 168 units, amount 357.25,", page)

    def test_reorder_point_table(self):
        page = extract_text(
            self.run_and_read_report(self.write_file(STOCK + "A,10,0,3\nB,10,0,3\nC,200,0,20\n"))
        )
        self.assertIn(
            "Sales a month 3-day delivery 20-day delivery "
            "10 4 (10 days) 9 (27 days) 200 67 (10 days) 180 (27 days)",
            page,
        )

    @unittest.skipUnless(shutil.which("chromium"), "needs Chromium on PATH")
    def test_markup_in_a_name_stays_text_in_chromium(self):
        self.run_and_read_report(self.write_file(SAMPLE_PATH.read_text() + f"{MARKUP},100,0,10,\n"))
        dom = self.run_chromium("--dump-dom")
        self.assertIn("<title>Reorder report, ", dom)
        self.assertIn(MARKUP.replace("<", "&lt;").replace(">", "&gt;"), dom)
        self.assertNotRegex(dom, "<img|<script")

    def test_language_is_inferred_from_the_headers(self):
        for header, title in [("Nombre,Stock,Sales", "Pedido"), ("Name,Stock,Sales", "Order")]:
            page = self.run_and_read_report(
                self.write_file(f"{header}\nA,0,30\n"), "--lead-time", 3
            )
            self.assertIn(f"<h2>{title}</h2>", page)

    def test_spanish_pages_use_the_files_decimal_separator(self):
        text = "SKU;Artículo;Ventas;Stock;Días de entrega;Proveedor;Coste\n"
        text += "1;Añil;300;0;3;Sol;12,5\n2;Cal;30;0;3;Sol;\n"
        for saved, price, amount, total in [
            (text, "12,50", "5000,00", "5.000,00"),
            (text.replace(",", ".").replace(";", ","), "12.50", "5000.00", "5,000.00"),
        ]:
            page = self.run_and_read_report(self.write_file(saved))
            self.assertRegex(
                extract_text(re.search(r'(?s)<section class="page">(.*?)</section>', page)[1]),
                r"^(Pedido para Sol (· )?Fecha: [\d-]+ ){2}Código Producto Cantidad Precio Importe "
                f"1 Añil 400 {price} {amount} 2 Cal 40 Total: 2 líneas, 440 unidades, "
                f"importe {total}, sin contar 1 línea sin precio.$",
            )
            self.assertIn("What to order", page)

    @unittest.skipUnless(
        shutil.which("chromium") and shutil.which("pdftotext"), "needs Chromium and pdftotext"
    )
    def test_printed_pages_wrap_names_and_repeat_the_supplier(self):
        rows = "".join(f"{'W' * 150}{k},7770,0,3,Acme\n" for k in range(70))
        self.run_and_read_report(self.write_file("product,sales,stock,lead time,supplier\n" + rows))
        self.run_chromium(f"--print-to-pdf={self.temp_directory / 'order.pdf'}")
        command = ["pdftotext", self.temp_directory / "order.pdf", "-"]
        text = subprocess.run(
            command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        ).stdout
        sheets = [sheet for sheet in text.split("\f") if "WWW" in sheet and "reorder" not in sheet]
        self.assertGreater(len(sheets), 2)
        self.assertEqual([sheet.count("Order for Acme") for sheet in sheets], [1] * len(sheets))
        self.assertEqual(sum(sheet.count("10360") for sheet in sheets), 70)
        self.assertIn("Total: 70 lines", sheets[-1])
