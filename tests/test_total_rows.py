"""Total and subtotal rows are skipped and reported; products are kept."""

import random

from tests.support import CliTestCase, ShopTestCase

HEADER = "product,sales,stock\n"


class TotalRowTests(CliTestCase):
    def read_names(self, rows):
        return [
            row[0]
            for row in self.parse_input_rows(self.write_file(HEADER + rows), "--lead-time", 3)
        ]

    def test_subtotals_above_or_below_random_groups_are_skipped(self):
        rng = random.Random(1)
        labels = ["Suma", "Total {g}", "{g} Total", "Subtotal {g}:", "{g} ({n})", ""]
        for _ in range(200):
            label, above, names, rows, all_ = rng.choice(labels), rng.random() < 0.5, [], [], []
            for group in range(rng.randint(1, 4)):
                count = rng.randint(1, 5)
                items = [
                    (f"P{group}{k}", rng.randint(1, 9999) / 10, rng.randint(0, 99))
                    for k in range(count)
                ]
                total = label.format(g=f"Aisle {group}", n=count), *map(sum, list(zip(*items))[1:])
                rows += [total, *items] if above else [*items, total]
                names, all_ = names + [item[0] for item in items], all_ + items
            rows += [("Suma total", *map(sum, list(zip(*all_))[1:]))] * (not above)
            text = "".join(f"{name},{sales:.1f},{stock}\n" for name, sales, stock in rows)
            self.assertEqual(self.read_names(text), names, text)

    def test_product_resembling_a_total_is_kept(self):
        rows = "A,10,1\nB,20,2\nHammer,30,3\nTotal Care,7,7\nCells AA (4),5,5\nCells AAA (4),5,5\n"
        self.assertEqual(self.read_names(rows), [row.split(",")[0] for row in rows.splitlines()])

    def test_subtotal_tolerance_covers_only_rounding(self):
        for sales, names in [(1004, ["A", "B"]), (1006, ["A", "B", "Tools total"])]:
            self.assertEqual(self.read_names(f"A,600,1\nB,400,2\nTools total,{sales},3\n"), names)

    def test_skipped_rows_are_reported(self):
        result = self.assert_run_succeeds(
            self.write_file(HEADER + "TOOLS\nA,1,2\nB,3,4\n,4,6\nTotal,9,9\n"), "--lead-time", 3
        )
        self.assertIn(
            "skipped 3 rows: TOOLS (line 2), no name (line 5), Total (line 6)", result.stdout
        )

    def test_empty_nameless_row_is_skipped(self):
        for row in (",-,-", ",0,0", ",,0"):
            self.assertEqual(self.read_names(f"{row}\nA,30,1\n"), ["A"])

    def test_nameless_row_with_counts_is_checked(self):
        order = self.run_and_read_quantities(
            self.write_file(HEADER + "A,30,0\n,70,3\n"), "--lead-time", 3
        )
        self.assertEqual(order, {"A": "40", "(line 3)": "check"})


class SoldTotalTests(ShopTestCase):
    def test_sold_name_is_not_a_subtotal(self):
        for name in ("Cleaner Total", "Total Care", "Cells (1)"):
            template = f"{{}},Saw,2\n{{}},{name},2\n"
            self.write_exports(
                f"product,stock\nSaw,5\n{name},5\n", header="date,name,qty\n", template=template
            )
            self.assertEqual(self.run_shop(), {"Saw": "85", name: "85"})

    def test_name_sold_in_fractions_is_not_a_subtotal(self):
        template = "{},Saw,2\n" + "{},Cleaner Total,0.5\n" * 4
        stock = "product,stock\nSaw,5\nCleaner Total,5\n"
        self.write_exports(stock, header="date,name,qty\n", template=template)
        self.assertEqual(self.run_shop(), {"Saw": "85", "Cleaner Total": "85"})

    def test_undated_report_subtotal_must_sum_in_sales_too(self):
        for units, order in [
            (60, self.DEFAULT_ORDER),
            (30, self.DEFAULT_ORDER | {"Tools total": "40"}),
        ]:
            sales = f"product,qty\nSaw,60\nTools total,{units}\n"
            self.write_exports("product,stock\nSaw,5\nTools total,5\n", sales)
            self.assertEqual(self.run_shop("--sales-days", 30), order)
