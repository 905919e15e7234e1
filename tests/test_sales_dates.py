"""Parsing the dates of sales, and inferring the trading calendar."""

import os
import random
import time

import perceptron_reponer as pr
from tests.sales import DAY, HEADER, START, SalesTestCase, build_daily_lines
from tests.support import ShopTestCase, get_date

SPANISH = "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre"
SPANISH = SPANISH.split()


class DateParsingTests(SalesTestCase):
    def test_every_date_spelling_is_parsed(self):
        rng = random.Random(2)
        times = [
            "",
            " 9:05",
            " 23:59:59",
            "T10:00:00Z",
            " 1:02 PM",
            " 10:00:00 -0500",
            "T08:00+01:00",
        ]
        for _ in range(3000):
            day, mark, pad = (
                START + rng.randint(-4000, 4000) * DAY,
                rng.choice("/-."),
                rng.randint(1, 2),
            )
            year, order = rng.choice([day.year, day.year % 100]), rng.choice(["dmy", "mdy"])
            parts = [day.day, day.month] if order == "dmy" else [day.month, day.day]
            spelled = f"{parts[0]:0{pad}}{mark}{parts[1]:0{pad}}{mark}{year:02}"
            name = rng.choice([f"{day:%b}", f"{day:%B}", SPANISH[day.month - 1]])
            name = rng.choice([name, name[:3], name.upper()])
            named = rng.choice(
                [
                    f"{day.day}{mark}{name}{mark}{year:02}",
                    f"{name} {day.day}, {day.year}",
                    f"martes, {day.day} de {name} de {day.year}",
                ]
            )
            text = rng.choice(
                [spelled, spelled, named, named, f"{day:%Y%m%d}", f"{day:%Y{mark}%m{mark}%d}"]
            )
            text += rng.choice(times)
            self.assertEqual(
                [
                    pr.parse_date(text, pr.CellFormat(order)),
                    pr.parse_date(pr.strip_time(text), pr.CellFormat(order)),
                ],
                [day] * 2,
                text,
            )

    def test_date_format_comes_from_any_cell_or_the_option(self):
        for template, order in [("%d/%m/%Y", "dmy"), ("%m.%d.%y 10:30", "mdy")]:
            ambiguous = HEADER + build_daily_lines(days=12, template=template) * 500
            self.assert_run_fails(
                [self.write_files(ambiguous)], "ventas.csv", "line 3", "--dates dmy", "--dates mdy"
            )
            self.assertEqual(self.run_and_read_sales(ambiguous, "--dates", order)["A"], "45000")
            self.run_and_read_sales(ambiguous + f"{START + 12 * DAY:{template}},B,1\n")
            self.assertIn("from 2026-01-01 to 2026-01-13", self.last_result.stdout)


class TradingCalendarTests(ShopTestCase):
    def test_outlier_date_affects_neither_rate_nor_order_date(self):
        for outliers in ([56], [6], [-120], [-20_000], [363, 364, 365], [-90, 90]):
            self.write_exports(extra_rows="".join(f"{get_date(k)},A1,1\n" for k in outliers))
            self.assertEqual(
                (self.run_shop(), self.read_sheet_cell("Saw", "date")),
                (self.DEFAULT_ORDER, "2026-09-30"),
            )
            self.assertIn(f"far from the rest: {get_date(outliers[0])}", self.last_result.stdout)

    def test_dates_in_the_wrong_year_are_outliers(self):
        self.write_exports(extra_rows=self.build_sales_lines(days=3, end=365))
        self.assertEqual(
            (self.run_shop(), self.read_sheet_cell("Saw", "date")),
            (self.DEFAULT_ORDER, "2026-09-30"),
        )

    def test_usual_gaps_count_as_trading_days(self):
        ages = [0, 3, 9, 12, 20, 23, 38, 41, 45, 50, 53]
        self.write_exports(
            sales="date,code,qty\n" + "".join(f"{get_date(-age)},S1,7\n" for age in ages)
        )
        self.run_shop()
        rate = 30 * 7 * sum(2 ** (-k / 30) for k in ages) / sum(2 ** (-k / 30) for k in range(54))
        self.assertAlmostEqual(
            float(self.read_sheet_cell("Saw", "monthly_sales")), rate, delta=0.005
        )

    def test_weekly_market_lines_are_not_totals(self):
        lines = "".join(f"{get_date(-7 * k)},S1,2\n" * 7 for k in range(8))
        self.write_exports(sales="date,code,qty\n" + lines)
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)
        self.assertNotIn("totals", self.last_result.stdout)

    def test_closure_is_excluded_from_trading_days(self):
        for back in (1, 14):
            self.write_exports(days=back, extra_rows=self.build_sales_lines(end=-30 - back))
            self.assertEqual(
                (self.run_shop(), self.read_sheet_cell("Saw", "date")),
                (self.DEFAULT_ORDER, "2026-09-30"),
            )

    def test_weekly_days_off_count_as_trading_days(self):
        ages = [age for age in range(57) if age % 7 in (0, 2, 4)]
        self.write_exports(
            sales="date,code,qty\n" + "".join(f"{get_date(-age)},S1,7\n" for age in ages)
        )
        self.run_shop()
        rate = 30 * 7 * sum(2 ** (-k / 30) for k in ages) / sum(2 ** (-k / 30) for k in range(57))
        self.assertAlmostEqual(
            float(self.read_sheet_cell("Saw", "monthly_sales")), rate, delta=0.005
        )
        self.assertNotIn("totals", self.last_result.stdout)

    def test_final_period_under_half_the_median_is_excluded(self):
        for units, left_out in [(30, True), (31, False)]:
            totals = "mes,sku,unidades\njul-26,S1,62\nagosto de 2026,S1,62\nSep 2026,S1,"
            self.write_exports(sales=f"{totals}{units}\n")
            self.assertEqual(self.run_shop("--column", "date=mes") == self.DEFAULT_ORDER, left_out)
            self.assertEqual(
                "2026-09-01 is under half the usual" in self.last_result.unwrapped_stdout, left_out
            )

    def test_unfinished_final_period_is_excluded(self):
        months = "date,sku,qty\n2026-07,S1,62\n2026-08,S1,62\n2026-09,S1,36\n"
        weeks = "date,sku,qty\n" + "".join(
            f"{get_date(-k)},S1,{min(14, k + 3)}\n" for k in (20, 13, 6)
        )
        for sales in (months, weeks):
            for taken, left_out in [(get_date(-1), True), (get_date(0), False)]:
                self.write_exports(f"code,product,stock,date\nS1,Saw,5,{taken}\n", sales)
                self.assertEqual(self.run_shop() == self.DEFAULT_ORDER, left_out)
                self.assertEqual("had not ended" in self.last_result.unwrapped_stdout, left_out)
        self.write_exports(sales=months)
        os.utime(self.shop_directory / "productos.csv", (0, time.mktime(get_date(-12).timetuple())))
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_date_restart_is_treated_like_a_repeated_header(self):
        for newest_first in (False, True):
            parts = [
                self.build_sales_lines(end=-10).splitlines(),
                self.build_sales_lines(days=14).splitlines(),
            ]
            lines = [line for part in parts for line in sorted(part, reverse=newest_first)]
            self.write_exports(sales="\n".join(["date,code,quantity", *lines]))
            self.assert_run_fails([self.shop_directory], "line 58", "the dates start over")
        self.write_exports(template="{},S1,2\n", extra_rows=self.build_sales_lines("{},A1,1\n"))
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_overlapping_exports_are_an_error_but_page_breaks_are_not(self):
        header = "date,code,quantity\n"
        for days in (14, 11):  # four days twice, or just one
            self.write_exports(
                end=-10, extra_rows="\ufeff" + header + self.build_sales_lines(days=days)
            )
            self.assert_run_fails([self.shop_directory], "line 58: the header is repeated")
        half = "{},S1,1\n"
        page = self.build_sales_lines(half * 2, end=-10) + half.format(get_date(-9))
        self.write_exports(
            sales=header
            + page
            + header
            + half.format(get_date(-9))
            + self.build_sales_lines(half * 2, 9)
        )
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_stale_sales_are_an_error(self):
        self.write_exports(
            f"code,product,stock,date\nS1,Saw,5,{get_date(30)}\n", template="{},S1,2\n"
        )
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)
        self.write_exports(
            f"code,product,stock,date\nS1,Saw,5,{get_date(31)}\n", template="{},S1,2\n"
        )
        self.assert_run_fails(
            [self.shop_directory], "ends on 2026-09-30, over 30 days before", "2026-10-31"
        )

    def test_layout_without_dates_is_an_error(self):
        for sales in (
            "code,sales,year,month\nS1,60,2026,Jun\nS1,60,2026,Jul\n",
            "code,cantidad,año,mes\nS1,60,2026,6\nS1,60,2026,7\n",
            "code,Week 1,Week 2,Week 3\nS1,14,14,14\n",
            "code,Jul,Aug,Sep,Sales\nS1,60,60,60,180\n",
        ):
            self.write_exports(sales=sales)
            self.assertNotIn(
                "--sales-days",
                self.assert_run_fails([self.shop_directory], "column for each week").stderr,
            )
