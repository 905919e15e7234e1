"""Seeded fuzzing of dialects, numbers and corrupted files."""

import csv
import io
import math
import random
import re
import shutil
from fractions import Fraction

import perceptron_reponer as pr
from tests.support import SAMPLE_PATH, CliTestCase, get_date
from tests.test_pos_exports import EXPORTS

HEADERS = [
    ["product", "Artículo", "ITEM NAME"],
    ["monthly_sales", "Ventas mes"],
    ["Stock", "Cantidad a la mano"],
    ["Lead time (days)", "Días proveedor"],
    ["reorder", "Reponer"],
]
NAMES = ["Añil", 'Pipe 1/2"', "a, b; c", "Two\nlines", "螺丝", "Total Care", "007", 'x"y", "z"']


def format_grouped(number, mark, grouping):
    return f"{number:,.2f}".translate({ord(","): grouping, ord("."): mark})


class FuzzTests(CliTestCase):
    def test_every_dialect_gives_the_clean_table(self):
        rng = random.Random(1)
        for _ in range(300):
            mark, grouping = rng.choice([(".", ""), (".", ","), (",", "."), (",", " "), (",", "")])
            labels = rng.choice([("0", "1"), ("no", "Sí"), ("FALSE", "TRUE"), ("-1", "1")])
            order, pad = rng.sample(range(6), 6), rng.choice(["", " ", "\xa0"])
            lines, clean = [[*map(rng.choice, HEADERS), "notes"]], []
            for _ in range(rng.randint(1, 12)):
                numbers = [rng.randrange(10 ** rng.randint(1, 9)) / 100 for _ in range(3)]
                name, label = rng.choice(NAMES), rng.choice([0, 1, None])
                clean.append([name, *numbers, label])
                cells = [format_grouped(number, mark, grouping) for number in numbers]
                note = rng.choice([*NAMES, "", "1.5", "2,5", "#REF!"])
                lines.append([name, *cells, "" if label is None else labels[label], note])
                lines += [[""] * 6] * (rng.random() < 0.1)
            text = io.StringIO()
            writer = csv.writer(
                text,
                delimiter=rng.choice(",;\t"),
                quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
            )
            writer.writerows([["Stock report", "week 3"], []][: rng.randint(0, 2)])
            spare = [""] * rng.randint(0, 2)
            writer.writerows([pad + line[k] + pad for k in order] + spare for line in lines)
            saved = rng.choice(["", "\ufeff"]) + text.getvalue().replace(
                "\r\n", rng.choice(["\r\n", "\n", "\r"])
            )
            self.assertEqual(self.parse_input_rows(self.write_file(saved)), clean, saved)

    def test_number_is_parsed_exactly_or_rejected(self):
        rng, read = random.Random(2), 0
        for _ in range(20_000):
            cell = "".join(rng.choices("0011223459.,.,- +e_٣", k=rng.randint(1, 9)))
            for mark, other, name in [(".", ",", "point"), (",", ".", "comma")]:
                if (
                    number := pr.parse_number(cell, pr.CellFormat(name))
                ) is not None and math.isfinite(number):
                    read += 1
                    whole, _, fraction = re.sub("^- *", "-", cell.strip()).partition(mark)
                    groups = re.split(f"[ {other}]", whole)
                    self.assertTrue(all(len(group) == 3 for group in groups[1:]), cell)
                    digits = "".join(groups) + ("." + fraction if fraction else "")
                    exact = (
                        float(Fraction(digits))
                        if len(digits.partition("e")[2]) < 3
                        else float(digits)
                    )
                    self.assertAlmostEqual(number, exact, delta=1e-30, msg=cell)

    def test_corrupted_directories_never_crash(self):
        rng, shop = random.Random(3), self.temp_directory / "shop"
        files = {
            "productos.csv": "code,name,store,stock,supplier,cost,pack,min\n"
            "01,Nail,N,5,Ace,1.50,6,\n01,Nail,S,0,Ace,1.50,6,2\n2,Glue,N,1,Bo,3,,\n",
            "ventas.csv": "date,code,store,qty\n"
            + "".join(f"{day}/09/2026 10:00,{day % 2 + 1},N,{day}\n" for day in range(1, 20)),
            "proveedores.csv": "supplier,lead time\nAce,7\nBo,14\n",
            "decisiones/a.csv": "date,code,monthly_sales,stock,order_quantity\n"
            + "".join(f"2026-09-0{k % 9 + 1},{k % 3},30,{k},{k % 2 * 9}\n" for k in range(35)),
        }
        fragments = ['"', ",", ";", "\n", "\0", "-", ".", "0", "9", "E+12", "e29", "(", "²", "", ""]
        for _ in range(300):
            damaged, target_path = dict(files), rng.choice(list(files))
            for _ in range(rng.randint(1, 3)):
                text, start = damaged[target_path], rng.randrange(len(damaged[target_path]) + 1)
                end = start + rng.choice([0, 1, 1, 3, 40])
                damaged[target_path] = text[:start] + rng.choice(fragments) + text[end:]
            for name, text in damaged.items():
                self.write_file(text, f"shop/{name}")
            self.assert_result_is_clean(self.run_main(shop, "--epochs", 2), damaged[target_path])

    def test_corrupted_exports_and_sheets_never_crash(self):
        rng, shop = random.Random(6), self.temp_directory / "shop"
        fragments = ['"', ",", "\n", "-", ".", "0", "99", "e29", "wait", "Refund", "parent", "", ""]
        for _ in range(300):
            stock, (header, lines), _, *options = rng.choice(list(EXPORTS.values()))
            days = sorted(rng.sample(range(-400, 1), rng.choice([2, 4])) + [*range(-9, 1)])
            sales = "".join([header, *(lines.replace("{}", str(get_date(k))) for k in days)])
            shutil.rmtree(shop, ignore_errors=True)
            paths = [self.write_file("".join(stock), "shop/productos.csv")]
            paths.append(self.write_file(sales, "shop/ventas.csv"))
            self.assert_run_succeeds(shop, "--lead-time", 8, *options)
            sheet = (self.output_directory / "semana.csv").read_text("utf-8-sig")
            sheet = sheet.replace(str(get_date(0)), str(get_date(rng.choice([0, 0, -3, -9]))))
            paths.append(
                self.write_file(sheet, rng.choice(["shop/decisiones/a.csv", "salida/semana.csv"]))
            )
            text = (target_path := rng.choice(paths)).read_text("utf-8")
            for _ in range(rng.randint(1, 3)):
                start = rng.randrange(len(text) + 1)
                text = (
                    text[:start] + rng.choice(fragments) + text[start + rng.choice([0, 1, 3, 9]) :]
                )
            target_path.write_text(text, "utf-8")
            self.assert_result_is_clean(self.run_main(shop, "--lead-time", 8, *options), text)
            shutil.rmtree(self.output_directory)

    def assert_table_is_handled(self, data, *options):
        self.assert_result_is_clean(
            self.run_main(self.write_file(data), "--epochs", 3, *options), data
        )

    def assert_result_is_clean(self, result, data):
        self.assertIn(result.exit_code, (0, 1), data)
        self.assertEqual(bool(result.stderr), bool(result.exit_code), data)
        self.assertTrue((result.stdout + result.stderr).replace("\n", "").isprintable(), data)
        if not result.exit_code:
            self.assertNotRegex(
                result.stdout + "".join(map(bytes.decode, self.snapshot_outputs().values())),
                r"\b(nan|inf)\b",
                data,
            )

    def test_corrupted_bytes_never_crash(self):
        rng = random.Random(4)
        fragments = [
            b'"',
            b",",
            b";",
            b"\n",
            b"\r",
            b"\0",
            b"\xff",
            b"-",
            b".",
            b"e29",
            b"\x1b",
            b",,",
            b"",
        ]
        for _ in range(400):
            data = bytearray(SAMPLE_PATH.read_bytes())
            for _ in range(rng.randint(1, 4)):
                start = rng.randrange(len(data) + 1)
                data[start : start + rng.choice([0, 1, 1, 3, 60])] = rng.choice(fragments)
            self.assert_table_is_handled(
                bytes(data), *rng.choice([[], ["--target", "stock"], ["--decide", SAMPLE_PATH]])
            )

    def test_extreme_numbers_never_crash(self):
        rng = random.Random(5)
        cells = [
            "0",
            "0",
            "1",
            "1",
            "2",
            "-1",
            "",
            "1e30",
            "-1e30",
            "2e-30",
            "1e-300",
            "0.5",
            "1e15",
        ]
        modes = [
            [],
            ["--scale", "log"],
            ["--target", "reorder"],
            ["--target", "stock"],
            ["--hidden", 2],
        ]
        for _ in range(300):
            pool = rng.sample(cells, rng.randint(1, 5))
            rows = [
                [
                    "p" + rng.choice("abc"),
                    *rng.choices(pool, k=2),
                    rng.choice(pool).lstrip("-"),
                    rng.choice(["0", "1", ""]),
                ]
                for _ in range(rng.randint(1, 9))
            ]
            text = "\n".join(map(",".join, [[names[0].lower() for names in HEADERS], *rows]))
            self.assert_table_is_handled(text, *rng.choice(modes))
