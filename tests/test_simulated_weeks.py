"""Simulated weeks through the command line: run, correct the sheet, save it, run again."""

import datetime
import math
import random
import shutil

from tests import shops
from tests.support import CliTestCase

LEADS = {"Near": 3, "Town": 7, "City": 14, "Port": 21, "Abroad": 45}
HEADER = ["date", "code", "sales", "stock", "supplier", "lead time", "pack", "min", "on_order"]


def get_position(row):
    """Return a row's inventory position. One unit is always on order, so no ledger is used."""
    return float(row["stock"]) + float(row["on_order"])


class SimulatedWeekTests(CliTestCase):
    def create_shop(self, seed, count=300, packs=(1,), minimums=(0,)):
        self.rng = rng = random.Random(seed)
        self.shop_directory = self.temp_directory / f"shop {seed}"
        (self.shop_directory / "decisiones").mkdir(parents=True)
        self.day, self.items = datetime.date(2026, 3, 2), []
        for number in range(count):
            sales = max(1, round(rng.lognormvariate(3.2, 1)))
            supplier = rng.choices(list(LEADS), [3, 3, 3, 3, 1])[0]
            self.items.append(
                (f"{number:04}", sales, supplier, rng.choice(packs), rng.choice(minimums))
            )

    def run_week(self, stocks=None):
        """Export a new week's stock and run. Return the sheet's rows."""
        self.day += datetime.timedelta(7)
        stocks = stocks or self.count_stock()
        rows = [
            (self.day, code, sales, stock - 1, supplier, LEADS[supplier], pack, minimum, 1)
            for (code, sales, supplier, pack, minimum), stock in zip(self.items, stocks)
        ]
        shops.write_table(self.shop_directory / "productos.csv", rows, HEADER)
        self.last_result = self.assert_run_succeeds(self.shop_directory)
        return self.read_output_rows("semana.csv")

    def count_stock(self):
        days = (self.rng.uniform(0, LEADS[item[2]] + 70) for item in self.items)
        return [round(item[1] * cover / 30) for item, cover in zip(self.items, days)]

    def write_sheet(self, sheet):
        path = self.shop_directory / "decisiones" / f"{self.day}.csv"
        return shops.write_table(path, [row.values() for row in sheet], list(sheet[0]))

    def calculate_buyer_quantity(self, row, margin, cover=30):
        """What a buyer orders who reorders at lead time plus a margin."""
        daily, lead = float(row["monthly_sales"]) / 30, float(row["supplier_lead_time"])
        short = daily * (lead + margin) - get_position(row)
        return math.ceil(short + daily * cover) if short > 1e-9 else 0

    def apply_buyer_policy(self, sheet, *profile):
        return [
            row | {"order_quantity": self.calculate_buyer_quantity(row, *profile)} for row in sheet
        ]

    def calculate_mismatch_ratio(self, sheet, margin):
        """Lines missing from the firm order or needless in it, as a share of those expected."""
        expected = {row["code"] for row in sheet if self.calculate_buyer_quantity(row, margin)}
        return len(expected ^ {r["code"] for r in sheet if r["status"] == "reorder"}) / len(
            expected
        )

    def sum_quantities(self, sheet):
        return sum(float(row["order_quantity"] or 0) for row in sheet)

    def test_one_edited_sheet_trains_the_policy_for_every_supplier(self):
        for margin in (2, 14, 21, 30):
            self.create_shop(margin)
            self.write_sheet(self.apply_buyer_policy(self.run_week(), margin, 14))
            sheet = self.run_week()
            self.assertLessEqual(self.calculate_mismatch_ratio(sheet, margin), 0.1)
            self.assertLessEqual(
                self.calculate_mismatch_ratio(
                    [r for r in sheet if r["supplier"] == "Abroad"], margin
                ),
                0.1,
            )
            self.assertAlmostEqual(
                self.sum_quantities(sheet)
                / self.sum_quantities(self.apply_buyer_policy(sheet, margin, 14)),
                1,
                delta=0.05,
            )
            self.assertRegex(
                self.last_result.stdout, r"to the reorder point plus (13\.\d|14|14\.\d) days of"
            )

    def test_change_point_selects_the_new_policy(self):
        for count in (60, 300):
            self.create_shop(count, count)
            for margin in [10] * 5 + [20] * 4:
                self.write_sheet(self.apply_buyer_policy(self.run_week(), margin))
            self.assertLessEqual(self.calculate_mismatch_ratio(self.run_week(), 20), 0.15)
            self.assertRegex(self.last_result.stdout, "follows your decisions since 2026-04-13")

    def test_unedited_sheets_cause_no_drift(self):
        self.create_shop(1, 200, packs=(1, 6, 12, 24, 50), minimums=(0, 0, 0, 15))
        stocks = self.count_stock()
        first = self.sum_quantities(self.run_week(stocks))
        for _ in range(12):
            self.run_week()
            shutil.copy(
                self.output_directory / "semana.csv",
                self.shop_directory / "decisiones" / f"{self.day}.csv",
            )
        self.assertAlmostEqual(self.sum_quantities(self.run_week(stocks)) / first, 1, delta=0.03)

    def test_listed_rows_alone_give_an_accurate_order(self):
        for rejection_count in (0, 5):
            self.create_shop(rejection_count)
            for _ in range(3):
                listed = [row for row in self.run_week() if row["status"] != "wait"]
                for row in self.rng.sample(listed, rejection_count):
                    row["order_quantity"] = 0
                self.write_sheet(listed)
            self.assertLessEqual(self.calculate_mismatch_ratio(self.run_week(), 7), 0.05)

    def test_each_lot_sizing_rule_is_learned_unless_cover_is_given(self):
        for seed, (size, phrase) in enumerate([
            (lambda sales, stock: 3 * sales - stock, "to bring the stock to (89.|90)"),
            (lambda sales, stock: 2 * sales, ": (59.|60).* days of sales each time"),
        ]):  # fmt: skip
            self.create_shop(seed)
            sheet = self.run_week()
            for row in (row for row in sheet if row["status"] == "reorder"):
                row["order_quantity"] = size(float(row["monthly_sales"]), get_position(row))
            self.write_sheet(sheet)
            for row in (row for row in self.run_week() if row["status"] == "reorder"):
                expected = size(float(row["monthly_sales"]), get_position(row))
                self.assertAlmostEqual(float(row["order_quantity"]), expected, delta=expected / 50)
            self.assertRegex(self.last_result.stdout, phrase)
            self.assertNotIn(
                "sized as you", self.assert_run_succeeds(self.shop_directory, "--cover", 30).stdout
            )

    def test_latest_quantities_determine_the_lot_size(self):
        self.create_shop(1)
        for cover in (14, 14, 14, 50):
            self.write_sheet(self.apply_buyer_policy(self.run_week(), 7, cover))
        self.run_week()
        self.assertRegex(self.last_result.stdout, r"reorder point plus (49\.\d|50|50\.\d) days")

    def test_min_stock_orders_are_not_training_data(self):
        self.create_shop(1, minimums=(0, 10_000))
        minimums = {item[0]: item[4] for item in self.items}
        sheet = self.apply_buyer_policy(self.run_week(), 21)
        self.write_sheet(
            [row | {"order_quantity": 9} if minimums[row["code"]] else row for row in sheet]
        )
        self.assertLessEqual(
            self.calculate_mismatch_ratio(
                [r for r in self.run_week() if not minimums[r["code"]]], 21
            ),
            0.1,
        )

    def test_lot_sizing_requires_ten_quantities(self):
        for count in (9, 10):
            self.create_shop(count)
            sheet = self.apply_buyer_policy(self.run_week(), 7, 14)
            for row in [row for row in sheet if row["order_quantity"]][count:]:
                row["order_quantity"] = ""
            self.write_sheet(sheet)
            self.run_week()
            self.assertEqual("sized as you" in self.last_result.stdout, count == 10)

    def test_edited_sheet_regenerates_the_order(self):
        self.create_shop(1, 40, minimums=(0, 9))
        sheet = self.run_week()
        sheet[0]["order_quantity"], sheet[-1]["order_quantity"] = "0", "11"
        expected = {
            row["code"]: row["order_quantity"] for row in sheet if row["order_quantity"] != "0"
        }
        as_excel = [row | {"code": int(row["code"]), "date": "09/03/2026"} for row in sheet]
        result = self.assert_run_succeeds(
            self.shop_directory, "--decide", self.write_sheet(as_excel)
        )
        self.assertEqual(
            {r["code"]: r["order_quantity"] for r in self.read_output_rows("pedido.csv")}, expected
        )
        self.assertIn("No perceptron was trained", result.stdout)
        self.assertEqual(
            {row["date"] for row in self.read_output_rows("semana.csv")}, {"2026-03-09"}
        )
