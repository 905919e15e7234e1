"""Stockout days are excluded from the sales rate, and returns are subtracted in full."""

import random

from tests.support import ShopTestCase, get_date


class DailySalesTestCase(ShopTestCase):
    def plan_saw_line(self, units_by_age, stock=5, extra_rows=""):
        """Return the saw's sheet row, in a shop whose axe has sold on each of 70 days."""
        rows = "".join(f"{get_date(-age)},S1,{units}\n" for age, units in units_by_age.items())
        products = f"code,product,stock\nS1,Saw,{stock}\nA1,Axe,400\n"
        self.write_exports(products, template="{},A1,9\n", days=70, extra_rows=rows + extra_rows)
        self.run_shop()
        return next(row for row in self.read_output_rows("semana.csv") if row["code"] == "S1")

    def assert_rate(self, row, units_by_age, excluded_ages=()):
        weights = {age: 2 ** (-age / 30) for age in range(70) if age not in excluded_ages}
        units = sum(units * weights[age] for age, units in units_by_age.items())
        expected = 30 * units / sum(weights.values())
        self.assertAlmostEqual(float(row["monthly_sales"]), expected, delta=0.0051)


class StockoutTests(DailySalesTestCase):
    def test_past_stockout_does_not_lower_the_order(self):
        row = self.plan_saw_line(dict.fromkeys([*range(7), *range(49, 70)], 2))
        self.assertEqual(row["order_quantity"], "85")
        self.assertEqual(row["note"], "42 days out of stock are left out of its sales rate")

    def test_gap_up_to_today_is_a_stockout_only_without_stock(self):
        sales = dict.fromkeys(range(21, 70), 2)
        self.assertEqual(self.plan_saw_line(sales, stock=0)["order_quantity"], "90")
        self.assert_rate(self.plan_saw_line(sales, stock=1), sales)

    def test_stockout_of_four_weeks_is_checked(self):
        for last_age, status in [(27, "reorder"), (28, "check")]:
            row = self.plan_saw_line(dict.fromkeys(range(last_age, 70), 2), stock=0)
            self.assertEqual((row["status"], row["monthly_sales"]), (status, "60"))

    def test_gap_must_exceed_eight_times_the_mean_of_the_others(self):
        for step, gap, is_stockout in [(1, 8, False), (1, 9, True), (3, 24, False), (3, 25, True)]:
            sales = dict.fromkeys([0, *range(gap, 70, step)], 2)
            self.assert_rate(self.plan_saw_line(sales), sales, range(1, gap * is_stockout))
            del sales[0]
            self.assert_rate(self.plan_saw_line(sales, stock=0), sales, range(gap * is_stockout))

    def test_stockout_requires_six_selling_days(self):
        for day_count, is_stockout in [(5, False), (6, True)]:
            sales = dict.fromkeys([0, *range(40, 39 + day_count)], 2)
            self.assert_rate(self.plan_saw_line(sales), sales, range(1, 40 * is_stockout))

    def test_slow_sellers_gaps_are_not_stockouts(self):
        sales = dict.fromkeys([3, 12, 22, 30, 41, 50, 60], 2)
        row = self.plan_saw_line(sales, stock=4)
        self.assertEqual((row["status"], row["note"]), ("wait", ""))
        self.assert_rate(row, sales)

    def test_random_gaps_match_the_definition(self):
        rng = random.Random(1)
        for _ in range(40):
            ages = {age for age in range(70) if rng.random() < 0.9}
            for start in rng.sample(range(1, 60), 2):
                ages -= set(range(start, start + rng.randint(3, 20)))
            sales = {age: rng.randint(2, 4) for age in sorted(ages)}
            gaps = [range(a + 1, b) for a, b in zip(sales, list(sales)[1:])]
            lengths, excluded = [len(gap) + 1 for gap in gaps], set()
            for gap, length in zip(gaps, lengths):
                if length > max(7, 8 * (sum(lengths) - length) / (len(lengths) - 1)):
                    excluded.update(gap)
            self.assert_rate(self.plan_saw_line(sales), sales, excluded)

    def test_days_before_a_launch_count_and_the_note_gives_the_pace(self):
        sales = dict.fromkeys(range(10), 5)
        row = self.plan_saw_line(sales)
        self.assert_rate(row, sales)
        self.assertEqual(row["status"], "reorder")
        self.assertEqual(row["note"], "it is new and its pace so far would need 185")  # 5 × 38 - 5


class ReturnTests(DailySalesTestCase):
    STEADY = dict.fromkeys(range(70), 2)

    def plan_with_returns(self, sales, returns):
        rows = "".join(f"{get_date(-age)},S1,{-units}\n" for age, units in returns)
        return self.plan_saw_line(sales, extra_rows=rows)

    def test_two_invoices_are_credited_in_either_sequence(self):
        for returns in ([(4, 10), (3, 14)], [(4, 14), (3, 10)], [(0, 10), (0, 14)]):
            row = self.plan_with_returns(self.STEADY | {6: 12, 5: 16}, returns)
            self.assertEqual((row["monthly_sales"], row["note"]), ("60", ""))

    def test_return_is_subtracted_across_the_latest_earlier_days(self):
        row = self.plan_with_returns(self.STEADY, [(5, 25)])
        self.assert_rate(row, self.STEADY | dict.fromkeys(range(5, 17), 0) | {17: 1})
        self.assertEqual(row["note"], "")

    def test_return_of_a_sale_before_the_export_is_noted(self):
        self.assertEqual(self.plan_with_returns(self.STEADY, [(60, 20)])["note"], "")
        row = self.plan_with_returns(self.STEADY, [(60, 21)])
        self.assertEqual(row["monthly_sales"], "60")
        self.assertIn("a return of 21 exceeds its earlier sales", row["note"])
