"""The effect of a 0 on a filed sheet: on that product, and on the training data."""

import random
import re

from tests import bench_buyer, shops
from tests.sheets import SheetTestCase
from tests.support import CliTestCase, get_date

SHEET = "date,product,status,stock,monthly_sales,supplier_lead_time,order_quantity,note,suggested"


class RejectionTests(SheetTestCase):
    def reject_saw(self, *weeks):
        """Set the saw to 0 on each of these (day, stock), and run again before sending."""
        for days, saws in weeks:
            self.advance_with_sales(days, saws)
            self.write_sheet(self.run_and_edit_sheet(Saw=0))
            self.run_shop()
            self.write_sheet(self.read_output_rows("semana.csv"))

    def test_rejected_until_stockout_is_discontinued_until_reordered(self):
        self.reject_saw((0, 29), (3, 23), (7, 15))
        for days in (14, 21, 28):
            self.advance_with_sales(days, saws=0)
            self.write_sheet(self.run_and_edit_sheet())
            self.assertEqual((self.run_shop(), self.read_sheet_cell("Saw", "status")), ({}, "wait"))
            self.assertIn("type a quantity to restore it", self.read_sheet_cell("Saw", "note"))
            self.assertIn("Not listed: 1 product discontinued", self.last_result.stdout)
        self.write_sheet(self.run_and_edit_sheet(Saw=1))
        self.assertEqual(self.run_shop(), {"Saw": "1"})
        self.advance_with_sales(50, saws=5)
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_rejected_with_enough_stock_is_checked(self):
        self.reject_saw((0, 29), (3, 23), (7, 16))
        self.advance_with_sales(14, saws=2)
        self.assertEqual(self.run_shop(), {"Saw": "check"})
        self.assertIn("you declined it the last three times", self.read_sheet_cell("Saw", "note"))
        self.reject_saw((14, 2))
        self.advance_with_sales(21, saws=0)
        self.assertEqual(self.run_shop(), {})

    def test_two_rejections_and_a_blank_are_not_three(self):
        self.reject_saw((0, 15), (3, 9))
        self.advance_with_sales(5, saws=6)
        self.write_sheet(self.run_and_edit_sheet(Saw=""))
        self.advance_with_sales(7, saws=5)
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_restocked_product_is_no_longer_discontinued(self):
        self.reject_saw((0, 15), (3, 9), (7, 1))
        self.advance_with_sales(40, saws=25)
        self.assertEqual(self.run_shop(), {"Saw": "check"})

    def test_zero_while_awaiting_delivery_is_not_a_rejection(self):
        for filed in (True, False):
            self.setUp()
            rows = self.run_and_edit_sheet()
            if filed:
                self.write_sheet(rows)
            self.reject_saw((9, 0), (11, 0), (13, 0))
            self.advance_with_sales(68, saws=0)
            self.assertEqual(self.run_shop(), {"Saw": "90"})


class TrainingRowTests(CliTestCase):
    def learn_from_sheets(self, extra_rows=lambda week: [], archived=0):
        """The weights and the rule after four sheets of a buyer who keeps 20 days' margin."""
        rng, shop = random.Random(1), self.temp_directory / "shop"
        (shop / "decisiones").mkdir(parents=True, exist_ok=True)
        for week in range(4):
            rows = []
            for name, sales, stock, lead, _ in shops.simulate_rows("baseline", 60, rng):
                ours, buyer_quantity = (
                    9 * (stock < sales / 30 * (lead + days)) for days in (7, 20)
                )
                status = "reorder" if ours else "wait"
                rows.append((name, status, stock, sales, lead, buyer_quantity, "", ours))
            rows = [(get_date(7 * week - 200), *row) for row in rows + extra_rows(week)]
            shops.write_table(shop / "decisiones" / f"{week}.csv", rows, SHEET.split(","))
        rows = [(f"Product {k}", 30, 99, 9, "yes") for k in range(60)]
        rows += [(f"Old {k}", 0, 0, 9, "no") for k in range(archived)]
        shops.write_table(shop / "productos.csv", rows, [*shops.HEADER[:4], "active"])
        self.assert_run_succeeds(shop)
        record = self.snapshot_outputs()["comprobacion.txt"].decode()
        return re.findall("weight of.*|bias.*|Reorder when.*", record)

    def test_inactive_products_do_not_affect_training(self):
        learned = self.learn_from_sheets()
        self.assertAlmostEqual(float(re.search(r"time \+ (.*)\)", learned[-1])[1]), 20, delta=1)
        self.assertEqual(self.learn_from_sheets(archived=200), learned)

    def test_zero_trains_on_a_firm_line_but_not_on_a_check_line(self):
        def learn_with_zeros(status, suggested):
            line = status, 0, 300, 9, 0, "", suggested
            return self.learn_from_sheets(
                lambda week: [(f"Other {week} {k}", *line) for k in range(9)]
            )

        self.assertEqual(learn_with_zeros("check", ""), self.learn_from_sheets())
        self.assertEqual(learn_with_zeros("wait", ""), self.learn_from_sheets())  # as regenerated
        self.assertNotEqual(learn_with_zeros("reorder", 400), self.learn_from_sheets())

    def test_rejected_products_are_excluded_from_training(self):
        def build_rejected_rows(week):
            status, suggested = ("reorder", 400) if week < 3 else ("wait", 0)
            return [(f"Other {k}", status, 0, 300, 9, 0, "", suggested) for k in range(16)]

        self.assertEqual(self.learn_from_sheets(build_rejected_rows), self.learn_from_sheets())

    def test_discontinuing_buyer_has_few_overrides(self):
        rng = random.Random(1)
        demand = {
            get_date(-k): [(f"P{rng.randrange(60)}", rng.randint(1, 3)) for _ in range(40)]
            for k in range(200)
        }
        profile = bench_buyer.BuyerProfile(discontinued=8, delivery=(1, 1))
        changes, checks = zip(*bench_buyer.replay_buyer(demand, profile, 1, weeks=16)[-4:])
        self.assertLessEqual(sum(changes), 2)
        self.assertLessEqual(sum(checks), 2)
