"""The documentation's commands, worked examples and links."""

import random
import re
import shlex

import perceptron_reponer as pr
from tests import shops
from tests.support import DATA_DIRECTORY, ROOT, SAMPLE_PATH, CliTestCase, copy_directory

README = (ROOT / "README.md").read_text("utf-8")
PAGES = [ROOT / "README.md", DATA_DIRECTORY / "README.md", *sorted(ROOT.glob(".docs/*.md"))]
PAGES.append(ROOT / "tests" / "README.md")


class DocumentationTests(CliTestCase):
    def test_commands_run_and_quoted_output_is_real(self):
        copy_directory(DATA_DIRECTORY, self.temp_directory / "datos")
        commands = re.findall(r"^python perceptron_reponer\.py(.*)$", README, re.MULTILINE)
        self.assertGreaterEqual(len(commands), 6)
        printed = SAMPLE_PATH.read_text("utf-8").splitlines()
        for command in commands:
            result = self.run_subprocess(*shlex.split(command), input="1\n2\n")
            self.assertEqual((result.exit_code, result.stderr), (0, ""), command)
            printed += result.stdout.splitlines()
        [swapped_row] = re.findall("`(Gray cement.*?)`", README)
        self.run_subprocess()
        self.write_file(
            re.sub("Gray cement.*", swapped_row, SAMPLE_PATH.read_text()), "datos/productos.csv"
        )
        printed += self.run_subprocess().stdout.splitlines()
        all_text = "".join(page.read_text("utf-8") for page in PAGES)
        for block in re.findall(r"```(?:text|csv)\n(.*?)```", all_text, re.DOTALL):
            for line in block.splitlines():
                self.assertIn(line, printed)

    def test_weekly_routine_applies_an_override(self):
        copy_directory(DATA_DIRECTORY, self.temp_directory / "datos")
        [filed_path] = re.findall(r"`(datos/tienda/decisiones/.*?)`", README)
        self.run_subprocess("datos/tienda")
        rows = self.read_output_rows("semana.csv")
        rows[0]["order_quantity"], rows[1]["order_quantity"] = 30, 0
        path = shops.write_table(
            self.output_directory / "semana.csv", map(dict.values, rows), list(rows[0])
        )
        self.assertIn(
            "applied: 2 corrections", self.run_subprocess("datos/tienda", "--confirm").stdout
        )
        self.assertEqual((self.temp_directory / filed_path).read_bytes(), path.read_bytes())
        page = self.snapshot_outputs()["informe.html"].decode().split("Order for Importer")[-1]
        self.assertIn("LED bulb 5 W daylight</td><td>30</td>", page)
        self.assertNotIn("LED bulb 12 W warm", page)

    def test_worked_order_line_is_correct(self):
        line = self.run_and_read_order(DATA_DIRECTORY / "tienda")["LED bulb 5 W daylight"]
        sales, stock, point = line["monthly_sales"], line["stock"], line["reorder_point"]
        days, units = int(line["supplier_lead_time"]) + 7, float(point) + float(sales) - int(stock)
        for sentence in (
            f"{sales} ÷ 30 × {days} = {point}.",
            f"{point} + {sales} − {stock} = {units:.2f}.",
            f"packs of {line['pack']}, so the order is **{line['order_quantity']}**",
        ):
            self.assertIn(sentence, README)

    def test_worked_weight_update_is_correct(self):
        rng, rows = random.Random(7), self.parse_input_rows(SAMPLE_PATH)
        weights = [rng.uniform(-1, 1) for _ in range(4)]
        rng.shuffle(rows)
        columns = list(zip(*rows))[1:4]
        scaled = zip(*(pr.normalizar(x, min(x), max(x)) for x in columns), [1] * 12)
        for row, inputs in zip(rows, scaled):
            before = list(weights)
            if pr.apply_perceptron_rule(weights, inputs, row[4], 0.1):
                break
        self.assertEqual((row[0], inputs), ("Ball-peen hammer", (0, 0, 1, 1)))
        for title, values in ("before", before), ("after", weights):
            self.assertIn(f"| Weights {title} | {' | '.join(f'{x:.2f}' for x in values)} |", README)

    def test_every_option_is_documented(self):
        for option in set(re.findall(r"--[a-z-]+", pr.build_parser().format_help())):
            self.assertIn(f"`{option}", (ROOT / ".docs" / "options.md").read_text("utf-8"))

    def test_every_link_resolves(self):
        for page in PAGES:
            for name, anchor in re.findall(
                r"\]\((?!http)(.*?)(?:#(.*?))?\)", page.read_text("utf-8")
            ):
                text = (page.parent / (name or page.name)).read_text("utf-8", "replace")
                headings = re.findall(r"(?m)^#+ (.*)", re.sub("[,'.]", "", text.lower()))
                self.assertIn(anchor, ["", *(x.replace(" ", "-") for x in headings)], page)

    def test_readme_lists_every_page(self):
        for page in PAGES[1:]:
            self.assertRegex(README, rf"\| \[.*\]\({page.relative_to(ROOT).as_posix()}\)")

    def test_every_test_file_is_listed(self):
        for path in (ROOT / "tests").glob("test_*.py"):
            self.assertIn(f"`{path.stem.removeprefix('test_')}`", PAGES[-1].read_text("utf-8"))
