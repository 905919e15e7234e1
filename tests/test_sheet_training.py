"""Earlier sheets as training data, for one product and for the policy."""

import datetime
import random

from tests import bench_replay, shops
from tests.sheets import SheetTestCase
from tests.support import DATA_DIRECTORY, CliTestCase, copy_directory, get_date


class SheetTrainingTests(SheetTestCase):
    def run_week(self, number, saws=5):
        stock = f"code,product,stock,on_order\nS1,Saw,{saws - 1},1\nA1,Axe,40,1\n"
        self.write_exports(stock, end=7 * number)

    def test_copies_of_a_rejection_count_once(self):
        rows = self.run_and_edit_sheet(Saw=0)
        for name in "abc":
            self.write_sheet(rows, f"datos/decisiones/{name}.csv")
        for number, order in [(1, self.DEFAULT_ORDER), (2, self.DEFAULT_ORDER), (3, {})]:
            self.run_week(number)
            self.assertEqual(self.run_shop(), order)
            self.write_sheet(self.run_and_edit_sheet(Saw=0))

    def test_quantity_chosen_twice_is_fixed_until_overridden(self):
        for number, (proposed, typed) in enumerate(
            [("85", 120), ("85", 120), ("120", 120), ("120", 120), ("120", 50), ("85", 85)]
        ):
            self.run_week(number)
            self.assertEqual(self.run_shop(), {"Saw": proposed}, number)
            self.assertEqual("you chose" in self.read_sheet_cell("Saw", "note"), proposed == "120")
            self.write_sheet(self.run_and_edit_sheet(Saw=typed))

    def test_fixed_quantity_over_a_year_of_sales_is_checked(self):
        for number in range(2):
            self.run_week(number)
            self.write_sheet(self.run_and_edit_sheet(Saw=721))
        self.run_week(2)
        self.assertEqual(self.run_shop(), {"Saw": "check"})

    def run_next_week(self, edit):
        """The shipped shop's order, after an edited sheet that is too old to be on order."""
        copy_directory(DATA_DIRECTORY / "tienda", self.shop_directory)
        (self.shop_directory / "decisiones" / "a.csv").unlink(missing_ok=True)
        rows, self.baseline_order = self.run_and_edit_sheet(), self.run_shop()
        self.write_sheet(
            [r | {"date": get_date(-100), "stock": int(r["stock"]) + 1} for r in edit(rows)],
            "datos/decisiones/a.csv",
        )
        return self.run_shop()

    def halve_quantities(self, rows):
        return [r | {"order_quantity": int(r["order_quantity"]) // 2} for r in rows]

    def test_unedited_sheet_is_not_training_data(self):
        self.assertEqual(self.run_next_week(list), self.baseline_order)
        self.assertIn("You corrected 0 lines of 60", self.last_result.stdout)
        self.assertNotRegex(self.last_result.stdout, "deserves trust|% right")

    def test_verdict_counts_the_overrides(self):
        self.run_next_week(lambda rows: self.halve_quantities(rows[:3]) + rows[3:])
        self.assertIn("You corrected 3 lines of 60", self.last_result.stdout)
        self.assertNotIn("deserves trust", self.last_result.stdout)

    def test_partial_sheet_is_not_training_data(self):
        self.assertEqual(
            self.run_next_week(lambda rows: self.halve_quantities(rows[:29])), self.baseline_order
        )
        self.assertNotEqual(self.run_next_week(self.halve_quantities), self.baseline_order)

    def test_row_order_does_not_affect_the_result(self):
        results = []
        for seed in range(3):
            self.run_next_week(
                lambda rows, s=seed: random.Random(s).sample(self.halve_quantities(rows), 60)
            )
            results.append(
                [self.snapshot_outputs()[name] for name in ("pedido.csv", "informe.html")]
            )
        self.assertEqual(results, results[:1] * 3)


class OldSheetTests(SheetTestCase):
    """With 700 products, three sheets exceed the 2,000 training rows."""

    def setUp(self):
        super().setUp()
        stock = "".join(f"P{k},P{k},{k % 70},{10 + k % 50}\n" for k in range(700))
        self.write_exports(
            "code,product,stock,monthly_sales\nS1,Saw,5,\n" + stock, template="{},S1,2\n"
        )
        self.rows_now = self.run_and_edit_sheet()

    def write_weekly_sheets(self, weeks, quantities):
        rows = [
            row | {"order_quantity": quantities.get(row["code"], row["order_quantity"])}
            for row in self.rows_now
        ]
        for week in weeks:
            self.write_sheet([row | {"date": get_date(-7 * week)} for row in rows])

    def test_old_sheets_give_their_orders_and_overrides(self):
        self.write_weekly_sheets([10, 11, 12], {"S1": "", "P0": 7})
        self.write_weekly_sheets([30, 50], {"S1": 120})
        self.assertEqual(self.run_shop()["Saw"], "120")
        self.assertEqual(len(self.read_output_rows("predicciones.csv")), 3 * 700 + 3 * 701)

    def test_old_edited_sheet_is_still_training_data(self):
        self.write_weekly_sheets(range(10, 20), {})
        self.write_weekly_sheets(
            [60], {r["code"]: 2 * int(r["order_quantity"]) for r in self.rows_now}
        )
        self.run_shop()
        self.assertIn("sized as you size them", self.last_result.stdout)


class WholeShopTests(CliTestCase):
    def test_model_that_waits_for_slow_suppliers_is_not_trusted(self):
        rows = [
            (name, sales, stock, lead, int(stock < sales / 30 * (50 - lead)))
            for name, sales, stock, lead, _ in shops.simulate_rows(
                "baseline", 400, random.Random(1)
            )
        ]
        result = self.assert_run_succeeds(shops.write_table(self.temp_directory / "past.csv", rows))
        self.assertIn("it points backwards", result.stdout)

    def test_sheets_hold_no_more_stock_than_an_on_order_column(self):
        rng, demand = random.Random(1), {}
        for k in range(200):
            sold = [(f"P{rng.randrange(25)}", rng.randint(1, 3)) for _ in range(30)]
            demand[datetime.date(2026, 1, 1) + datetime.timedelta(k)] = sold
        (served, held, *_), *others = (
            bench_replay.Shop(demand, 1, 8).replay_weeks(
                bench_replay.make_program_buyer(self.temp_directory / str(k), *ways)
            )
            for k, ways in enumerate([("true", False), (None, True), (None, False)])
        )
        for other_served, other_held, *_ in others:
            self.assertLess(other_held, 1.1 * held)
            self.assertGreater(other_served, served - 2)
