"""Estimating monthly sales from daily sales, and flagging unreliable estimates."""

import calendar
import random
import tracemalloc

from tests.sales import DAY, HEADER, START, SalesTestCase, build_daily_lines
from tests.support import ShopTestCase, get_date, read_shop


class SalesRateTests(SalesTestCase):
    def test_rate_matches_an_independent_calculation(self):
        rng = random.Random(1)
        for _ in range(30):
            span = rng.randint(60, 200)
            lines = [(rng.randrange(span), rng.choice("AB"), rng.randint(3, 5)) for _ in range(400)]
            first, last = min(lines)[0], max(lines)[0]
            days = sum(0.5 ** ((last - day) / 30) for day in range(first, last + 1))
            text = "".join(f"{START + day * DAY},{code},{n}\n" for day, code, n in lines)
            for code, actual in self.run_and_read_sales(HEADER + text).items():
                units = sum(n * 0.5 ** ((last - day) / 30) for day, c, n in lines if c == code)
                self.assertAlmostEqual(float(actual), 30 * units / days, delta=0.0051)
            self.assertEqual(
                self.read_output_rows("semana.csv")[0]["date"], str(START + last * DAY)
            )

    def test_rate_is_independent_of_the_aggregation_period(self):
        forms = [build_daily_lines()]
        for count in (2, 3, 9):
            months = [(m, calendar.monthrange(2026, m)[1]) for m in range(1, count + 1)]
            forms += ["".join(f"{START + 7 * k * DAY},A,21\n" for k in range(count))]
            for template in ("2026-{0:02}-01", "2026-{0:02}-{1}", "2026-{0:02}"):
                forms += ["".join(f"{template.format(m, n)},A,{3 * n}\n" for m, n in months)]
        for text in forms:
            self.assertEqual(self.run_and_read_sales(HEADER + text), {"A": "90", "B": "0"}, text)

    def test_undated_totals_require_sales_days(self):
        text = "code,items sold\nA,90\nA,30\nB,-4\nTotal,116\nSuma,116\n"
        self.assert_run_fails([self.write_files(text)], "--sales-days")
        self.assertEqual(self.run_and_read_sales(text, "--sales-days", 60), {"A": "60", "B": "0"})

    def test_unmapped_dates_are_not_summed_as_a_month(self):
        text = "when,code,sales\n" + build_daily_lines(days=60)
        self.assert_run_fails(
            [self.write_files(text)], "when, code, sales", '--column "date=HEADER"'
        )
        self.assertEqual(self.run_and_read_sales(text, "--column", "date=when")["A"], "90")

    def test_own_monthly_sales_take_precedence(self):
        products = "code,monthly_sales,stock,lead time\nA,5,0,3\nB,,0,3\n"
        actual = self.run_and_read_sales(
            HEADER + build_daily_lines() + build_daily_lines("B", 1), products=products
        )
        self.assertEqual(actual, {"A": "5", "B": "30"})

    def test_blank_quantity_is_reported_and_ignored(self):
        self.assertEqual(
            self.run_and_read_sales(HEADER + build_daily_lines() + "2026-01-05,A,\n")["A"], "90"
        )
        self.assertIn("no units of A (line 32)", self.last_result.stdout)

    def test_late_cell_resolves_the_decimal_separator(self):
        text = (
            HEADER
            + build_daily_lines(units="1.500")
            + build_daily_lines("B", 0) * 200
            + build_daily_lines("B", "0.5")
        )
        self.assertEqual(self.run_and_read_sales(text), {"A": "45", "B": "15"})

    def test_memory_per_sales_line_is_bounded(self):
        peaks = []
        for copies in (500, 2000):
            directory = self.write_files(HEADER + build_daily_lines() * copies)
            tracemalloc.start()
            read_shop(directory)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        added_line_count = (2000 - 500) * 30
        self.assertLess(peaks[1] - peaks[0], 32 * added_line_count)


class DemandFlagTests(ShopTestCase):
    def plan_pump_line(self, stock, sold, pack="", minimum=""):
        """The pump's line, given its units by days ago, in a shop that has sold for 200 days."""
        products = f"code,product,stock,pack,min\nP1,Pump,{stock},{pack},{minimum}\nA1,Axe,999,,\n"
        extra_rows = "".join(f"{get_date(-age)},P1,{units}\n" for age, units in sold.items())
        self.write_exports(products, template="{},A1,9\n", days=200, extra_rows=extra_rows)
        return self.run_shop().get("Pump"), self.read_sheet_cell("Pump", "note")

    def test_outlier_day_is_capped_at_three_times_the_next(self):
        steady = dict.fromkeys(range(200), 2)
        quantity, note = self.plan_pump_line(5, steady | {0: 6})
        self.assertEqual((quantity, note), ("90", ""))  # 85, and 4 more today weigh 4.15
        for units in (7, 500, 7501234567890):
            note = "one unusually large day counts as 6"
            self.assertEqual(self.plan_pump_line(5, steady | {0: units}), ("90", note))
        self.assertEqual(
            self.plan_pump_line(5, steady | {0: 7501234567890, 1: 7501234567891})[0], "94"
        )

    def test_few_selling_days_cap_the_quantity(self):
        for sold, kwargs, expected in [
            ({0: 12}, {}, "12"),
            ({0: 13}, {}, "check"),
            ({0: 6, 1: 6}, {}, "12"),
            ({0: 6, 1: 6, 2: 6}, {}, "19"),
            ({0: 20}, {"pack": 24}, "24"),
            ({0: 1}, {"minimum": 9}, "9"),
            ({0: 7501234567890}, {}, "check"),
        ]:
            self.assertEqual(self.plan_pump_line(0, sold, **kwargs)[0], expected, sold)
        self.assertNotIn("750", self.read_sheet_cell("Pump", "note"))

    def test_barcode_quantity_of_an_unknown_product_is_ignored(self):
        self.write_exports(extra_rows=f"{get_date(0)},X9,7501234567890\n")
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_new_product_at_risk_is_checked(self):
        week = dict.fromkeys(range(7), 5)
        self.assertEqual(self.plan_pump_line(40, week), (None, ""))
        status, note = self.plan_pump_line(39, week)
        self.assertEqual(status, "check")
        self.assertRegex(note, "it is new.*151 would do if you order")  # 5 × 38 - 39
        for first, status in [(29, "check"), (30, None)]:
            self.assertEqual(self.plan_pump_line(39, dict.fromkeys(range(first + 1), 5))[0], status)

    def test_stopped_product_is_checked(self):
        for silence, stock, phrase in [
            (28, 10, "has not sold for four weeks"),
            (45, 0, "lack of stock.*190 would do if you order"),  # 5 × 38
        ]:
            status, note = self.plan_pump_line(
                stock, dict.fromkeys(range(silence, silence + 25), 5)
            )
            self.assertEqual(status, "check")
            self.assertRegex(note, phrase)
        for days in (range(27, 60), range(45, 200, 20), range(45, 50)):  # not yet, or not often
            self.assertTrue(self.plan_pump_line(0, dict.fromkeys(days, 5))[0].isdigit())
        self.assertEqual(self.plan_pump_line(999, dict.fromkeys(range(45, 70), 5)), (None, ""))

    def test_demand_is_zero_after_180_days(self):
        self.assertEqual(self.plan_pump_line(0, dict.fromkeys(range(179, 200), 5))[0], "check")
        self.assertEqual(self.plan_pump_line(0, dict.fromkeys(range(180, 200), 5)), (None, ""))
        self.assertEqual(self.read_sheet_cell("Pump", "monthly_sales"), "0")
