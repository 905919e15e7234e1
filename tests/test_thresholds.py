"""Each threshold that a user can observe, tested on both sides."""

import random
import re

import perceptron_reponer as pr
from tests import shops
from tests.sheets import SheetTestCase
from tests.support import HEADER, STOCK, CliTestCase, get_date


class WeightThresholdTests(CliTestCase):
    def read_report(self, header, rows, *argv):
        path = shops.write_table(self.temp_directory / "table.csv", rows, header)
        self.assert_run_succeeds(path, "--target", "y", *argv)
        return re.sub(
            "<.*?>", "", self.snapshot_outputs()["informe.html"].decode().replace("</li>", "\n")
        )

    def build_linear_rows(self, coefficients):
        """Return rows whose features all range from 0 to 10, and whose target is exact."""
        rng, width = random.Random(1), len(coefficients)
        rows = [[0] * width, [10] * width]
        rows += [[rng.randint(0, 10) for _ in range(width)] for _ in range(300)]
        return [[*row, sum(a * b for a, b in zip(row, coefficients))] for row in rows]

    def test_weight_readings_change_at_their_thresholds(self):
        expected = {
            100: "pushes strongly toward more",
            -68: "pushes strongly toward less",
            65: "pushes moderately",
            26: "pushes moderately",
            24: "pushes slightly",
            2.1: "pushes slightly",
            1.9: "makes next to no difference",
        }
        report = self.read_report("abcdefgy", self.build_linear_rows(expected))
        for name, (weight, reading) in zip("abcdefg", expected.items()):
            self.assertRegex(report, f"{name}  {weight:.2f} .*{reading}")

    def test_permutation_importance_is_proportional_to_the_coefficients(self):
        report = self.read_report("abcy", self.build_linear_rows([1, 6, 3]), "--hidden", 4)
        shares = dict(re.findall(r"(\w)  (\d+)%", report))
        for name, expected in zip("abc", [10, 60, 30]):
            self.assertAlmostEqual(int(shares[name]), expected, delta=4)

    def test_outliers_are_at_most_two_percent_and_one_row(self):
        for outlier_count, is_excluded in [(3, True), (4, False)]:
            rows = [(index % 20, index % 20) for index in range(100 - outlier_count)]
            report = self.read_report("xy", rows + [(9000, 9000)] * outlier_count)
            self.assertEqual("far from the rest" in report, is_excluded)


class DisplayThresholdTests(CliTestCase):
    def test_axis_step_grows_above_six_intervals(self):
        self.assertEqual(pr.calculate_ticks([0, 60], False), [0, 10, 20, 30, 40, 50, 60])
        self.assertEqual(pr.calculate_ticks([0, 61], False), [0, 20, 40, 60, 80])

    def test_skipped_row_label_is_truncated_above_26_characters(self):
        for length, is_whole in [(26, True), (27, False)]:
            label = "Total ".ljust(length, "x")
            path = self.write_file(f"{HEADER}A,30,0,3,1\nB,30,90,3,0\n{label},60,90,,\n")
            self.assertEqual(f"{label} (line 4)" in self.run_main(path).stdout, is_whole)


class QuantityThresholdTests(CliTestCase):
    def test_long_cover_raises_the_maximum_to_the_cover_plus_six_months(self):
        # At 1 unit a day, the order is the lead time + 7 + the cover.
        for cover, max_lead_time in [(30, 323), (300, 173)]:
            path = self.write_file(f"{STOCK}A,30,0,{max_lead_time}\nB,30,0,{max_lead_time + 1}\n")
            expected = {"A": str(max_lead_time + 7 + cover), "B": "check"}
            self.assertEqual(self.run_and_read_quantities(path, "--cover", cover), expected)

    def test_stock_exactly_at_the_reorder_point_waits_despite_rounding(self):
        # Each point is sales × 25 / 30 exactly, which floating point misses for some of them.
        rows = [f"P{n},{n * 0.06:.2f},{n * 0.05:.2f},18\n" for n in range(1, 400)]
        self.assertEqual(self.run_and_read_quantities(self.write_file(STOCK + "".join(rows))), {})
        self.assertEqual(
            {row["predicted"] for row in self.read_output_rows("predicciones.csv")}, {"0"}
        )

    def test_stockout_risk_is_checked_from_one_sale_a_month(self):
        context = pr.build_planning_context([], [], None, None)
        for sales, status in [(1, "check"), (0.99, "wait")]:
            line = pr.plan_surplus_line(pr.Product("A", sales, 0.5, 30), 0, context)
            self.assertEqual(line.status, status)

    def test_lead_time_of_a_year_is_the_longest_plausible(self):
        path = self.write_file(f"{STOCK}A,30,999,365\nB,30,999,366\n")
        self.assertEqual(self.run_and_read_quantities(path), {"B": "check"})


class TrainingThresholdTests(CliTestCase):
    def build_history(self, day, safety_days, row_count):
        products = [
            pr.Product("P", 30, 11 + n % 30, 10, date=get_date(day)) for n in range(row_count)
        ]
        return [pr.Decision(each, float(each.stock < 10 + safety_days)) for each in products]

    def test_change_point_requires_thirty_rows_on_each_side(self):
        for before, after, expected in [(30, 30, 30), (29, 30, 59), (30, 29, 59)]:
            history = self.build_history(0, 3, before) + self.build_history(7, 25, after)
            self.assertEqual(len(pr.select_after_change_point(history)), expected)

    def test_change_point_requires_a_z_above_three(self):
        for change, expected in [(9, 60), (10, 30)]:  # z is the root of the changed rows
            history = self.build_history(0, 5, 30) + self.build_history(7, 5 + change, 30)
            self.assertEqual(len(pr.select_after_change_point(history)), expected)

    def test_zero_score_predicts_zero(self):
        self.assertEqual((pr.predecir([0, 0], [1, 1]), pr.CLASSIFICATION.decode_score(0)), (0, 0))

    def test_verdict_is_rough_above_a_quarter(self):
        for error, phrase in [
            (0, "on no validation"),
            (0.25, "trust.* in 4"),
            (0.9, "rough.* in 2"),
        ]:
            self.assertRegex(pr.REORDER_PRESENTER.format_verdict(error, "row"), phrase)

    def test_candidate_must_lead_by_the_margin(self):
        for lead, expected in [(2, False), (4, True)]:  # over 16 discordant rows, z is lead / 4
            candidate = [1] * (8 + lead // 2) + [0] * (8 - lead // 2)
            baseline = [1 - value for value in candidate]
            self.assertEqual(pr.CLASSIFICATION.is_better([1] * 16, candidate, baseline), expected)
        for error, expected in [(9, False), (8.9, True)]:
            self.assertEqual(pr.Regression().is_better([0], [error], [10]), expected)


class ParsingThresholdTests(CliTestCase):
    def test_header_must_be_in_the_first_hundred_rows(self):
        for title_count, exit_code in [(99, 0), (100, 1)]:
            path = self.write_file("Title\n" * title_count + f"{STOCK}A,30,0,3\n")
            self.assertEqual(self.run_main(path).exit_code, exit_code)

    def test_number_limits(self):
        for cell, expected in [
            ("1e30", 1e30),
            ("1.1e30", None),
            ("2e-30", 2e-30),
            ("1e-31", 0),
            ("0" * 399 + "7", 7),
            ("0" * 400 + "7", None),
        ]:
            self.assertEqual(pr.parse_number(cell), expected, cell)
        self.assert_run_fails(
            [self.write_file(f"{STOCK}A,30,{'9' * 31},3\n")], "not a valid number"
        )

    def test_year_range(self):
        years = [
            getattr(pr.parse_date(f"{n}-01-01"), "year", None) for n in (1899, 1900, 2999, 3000)
        ]
        self.assertEqual(years, [None, 1900, 2999, None])

    def test_bulk_parsing_equals_parsing_each_cell(self):
        rng = random.Random(1)
        alphabets = ["0123456789", "0123456789.", "019.,- e", "ab ñ", "a'=1\xa0\u0301E+\ufffd\t"]
        for _ in range(3000):
            alphabet, cell_format = rng.choice(alphabets), rng.choice([None, *pr.CellFormat][:3])
            cells = ["".join(rng.choices(alphabet, k=rng.randint(0, 5))) for _ in range(3)]
            for parser in (
                pr.TEXT_PARSER,
                pr.CODE_PARSER,
                pr.NUMBER_PARSER,
                pr.NON_NEGATIVE_PARSER,
            ):
                if (values := parser.parse_plain(cells, cell_format)) is not None:
                    self.assertEqual(values, [parser.parse(cell, cell_format) for cell in cells])

    def test_only_cr_and_lf_end_a_line(self):
        rows = self.parse_input_rows(self.write_file(f"{HEADER}A\x0cB\u2028C,1,2,3,1\rD,4,5,6,0"))
        self.assertEqual(rows, [["A B C", 1, 2, 3, 1], ["D", 4, 5, 6, 0]])

    def test_option_ranges_include_their_bounds(self):
        for option, valid_values, invalid_values in [
            ("--lead-time", ["0", "9999"], ["-0.5", "10000"]),
            ("--cover", ["0"], ["-0.5"]),
            ("--sales-days", ["1"], ["0.5"]),
            ("--hidden", ["1", "1000"], ["0", "1001"]),
            ("--epochs", ["1", "100000"], ["0", "100001"]),
            ("--rate", ["1e-9", "1e12"], ["9e-10", "2e12"]),
        ]:
            path = self.write_file(f"{STOCK}A,30,0,3\n")
            for value in valid_values:
                self.assert_run_succeeds(path, option, value)
            for value in invalid_values:
                self.assert_run_fails([path, option, value], "must be", exit_code=2)


class SheetThresholdTests(SheetTestCase):
    def test_merged_locations_are_reordered_if_any_location_is(self):
        product = pr.Product("Saw", 30, 5, 8, date=get_date(0))
        rows = [pr.Decision(product, float(units > 0), order_quantity=units) for units in (0, 6)]
        [merged] = pr.merge_sheet_locations(rows)
        self.assertEqual((merged.reorder, merged.order_quantity, merged.product.stock), (1, 6, 10))

    def test_stock_is_compared_with_the_sheet_even_when_it_is_zero(self):
        saw, axe = self.run_and_edit_sheet(Saw=20)
        self.write_sheet([saw | {"stock": 0}, axe])
        self.assert_run_fails([self.shop_directory], 'stock of "Saw" has changed')

    def test_ambiguous_sheet_date_is_not_read_as_over_a_week_ahead(self):
        # On 2026-09-30, 09/10 is 20 days ago as mdy, and 9 days ahead as dmy.
        self.write_sheet(
            [row | {"date": "09/10/2026"} for row in self.run_and_edit_sheet()],
            "datos/decisiones/a.csv",
        )
        self.assertEqual(str(get_date(0)), self.read_sheet_cell("Saw", "date"))
        self.assert_run_fails([self.shop_directory], "--dates mdy")
