"""Order lines and --ask, against hand-calculated values."""

import math
import random
from unittest import mock

import perceptron_reponer as pr
from tests import shops
from tests.support import DATA_DIRECTORY, HEADER, SAMPLE_PATH, STOCK, CliTestCase

ON_ORDER_HEADER = "product,monthly_sales,stock,on_order,supplier_lead_time\n"
PACKS = "product,sales,stock,lead time,pack,min\n"


class QuantityTests(CliTestCase):
    def test_baseline_decides_without_labels(self):
        rows = "A,120,50,8,20\nFull,120,108,,20\nB,30,0,,40\nComing,120,50,60,20\nLost,9,,,5\n"
        result = self.assert_run_succeeds(
            self.write_file(ON_ORDER_HEADER + rows + "Unsure,9,1,n/a,5\n")
        )
        self.assertEqual(
            (self.output_directory / "pedido.csv").read_text("utf-8-sig").splitlines(),
            [
                "product,status,stock,on_order,monthly_sales,supplier_lead_time,days_of_cover,"
                "reorder_point,order_quantity,note",
                "B,reorder,0,0,30,40,0,47,77,",
                "A,reorder,50,8,120,20,14.5,108,170,",
                "Lost,check,,0,9,5,,,,missing stock",
                "Unsure,check,1,,9,5,,,,missing on_order",
            ],
        )
        self.assertIn(
            "textbook rule makes this order. No perceptron was trained", result.unwrapped_stdout
        )
        self.assertIn(
            "120 a month with a lead time of 20 days, reorder below 108 units", result.stdout
        )
        self.assertIn("Of 6 products to decide, reorder 2 and check 2 by hand.", result.stdout)
        self.assertIn("Total: 2 lines, 247 units.", result.stdout)

    def test_cover_and_lead_time_options(self):
        path = self.write_file(STOCK + "A,60,1,\nB,60,1,8\n")
        order = self.run_and_read_quantities(path, "--lead-time", 3, "--cover", 7)
        self.assertEqual(order, {"A": "33", "B": "43"})
        self.assertEqual(
            self.run_and_read_quantities(path, "--lead-time", 3, "--cover", 400)["A"], "819"
        )

    def test_products_added_to_the_sample_get_quantities(self):
        rows = "Anvil,1,0,30,\nSaw,30,2,10,\nBig,900,10,60,\nFull,30,99,10,\nHose,60,30,14,\n"
        order = self.run_and_read_quantities(self.write_file(SAMPLE_PATH.read_text() + rows))
        self.assertEqual(order, {"Anvil": "3", "Saw": "45", "Big": "2900", "Hose": "72"})
        self.assertIn("The textbook rule makes this order", self.last_result.stdout)

    def test_packs_and_min_stock(self):
        rows = {
            "Packed,30,0,3,12,": "48",  # 10 + 30, in twelves
            "Exact,30,4,3,12,": "36",
            "Minimum,30,20,3,,50": "60",  # 50 + 30 - 20
            "Display,1,0,3,24,100": "120",  # just what reaches the minimum
            "One pack,0.5,0,3,50,": "50",
            "Two packs,1,0,300,10,": "check",
            "Idle,0,1,3,,5": "check",
            "Box,30,0,3,a box,": "check",
            "Vague,30,99,3,,some": "check",
        }
        order = self.run_and_read_quantities(self.write_file(PACKS + "\n".join(rows)))
        self.assertEqual(order, {row.split(",")[0]: actual for row, actual in rows.items()})
        lines = {row["product"]: row for row in self.read_output_rows("pedido.csv")}
        self.assertEqual(lines["Minimum"]["reorder_point"], "50")
        self.assertEqual(
            lines["Box"]["note"], "its pack could not be read | 40 would do if you order"
        )
        self.assertIn("under its min_stock | 4 would do if you order", lines["Idle"]["note"])

    def test_optional_columns_and_sheet_layout(self):
        header = "cost,pack,vendor,store,sku,name,sales,stock,lead time,fecha\n"
        rows = "$1.25,6,Ace,N,01,Nail,30,0,3,30/9/26\n2,,Bo,S,02,Glue,30,99,3,29/9/26\n"
        self.assert_run_succeeds(self.write_file(header + rows))
        order, sheet = (
            self.snapshot_outputs()[n].decode().split() for n in ("pedido.csv", "semana.csv")
        )
        self.assertTrue(order[0].endswith(",note,code,location,supplier,pack,unit_cost,amount"))
        self.assertEqual(order[1:], ["Nail,reorder,0,0,30,3,0,10,42,,01,N,Ace,6,1.25,52.5"])
        wait = "2026-09-30,Glue,wait,99,0,30,3,99,10,0,,02,S,Bo,,2,0,0"
        self.assertEqual(
            sheet, [f"\ufeffdate,{order[0][1:]},suggested", f"2026-09-30,{order[1]},42", wait]
        )

    def test_prediction_changes_at_the_listed_reorder_point(self):
        for policy_name, *options in [
            ["linear"],
            ["baseline"],
            ["stock_floor"],
            ["slow_movers"],
            ["lead_time_multiple", "--scale", "log"],
            ["linear", "--hidden", 6],
        ]:
            with self.subTest(policy_name=policy_name, options=options):
                past = self.write_history(policy_name)
                week = [row[:4] for row in shops.simulate_rows("baseline", 80, random.Random(5))]
                week = shops.write_table(self.temp_directory / "week.csv", week)
                order, probes = (
                    self.run_and_read_order(past, *options, "--decide", week).values(),
                    [],
                )
                for row in (row for row in order if not row["note"]):
                    sales, point = float(row["monthly_sales"]), float(row["reorder_point"])
                    expected = math.ceil(round(point + sales - float(row["stock"]), 6))
                    self.assertEqual(int(row["order_quantity"]), max(1, expected))
                    for step in (-0.011, 0.001):
                        probes.append(
                            ("p", sales, f"{point + step:.4f}", row["supplier_lead_time"])
                        )
                self.assertGreater(len(probes), 20)
                self.assert_run_succeeds(
                    past, *options, "--decide", shops.write_table(week, probes)
                )
                answers = [row["predicted"] for row in self.read_output_rows("predicciones.csv")]
                self.assertEqual(answers[-len(probes) :], ["1", "0"] * (len(probes) // 2))

    def test_lines_are_sorted_by_urgency(self):
        self.assert_run_succeeds(
            DATA_DIRECTORY / "historial.csv", "--decide", DATA_DIRECTORY / "esta_semana.csv"
        )
        expected = [row["expected"] for row in self.read_output_rows("predicciones.csv")]
        self.assertEqual((expected.index(""), len(expected)), (416, 624))
        order = [row for row in self.read_output_rows("pedido.csv") if row["status"] == "reorder"]
        margins = [
            (float(row["stock"]) + float(row["on_order"])) * 30 / float(row["monthly_sales"])
            - float(row["supplier_lead_time"])
            for row in order
        ]
        self.assertEqual(margins, sorted(margins))
        decided = [row["predicted"] for row in self.read_output_rows("predicciones.csv")[416:]]
        self.assertEqual(len(order), decided.count("1"))


class CheckLineTests(CliTestCase):
    def write_noiseless_history(self, days, extra_rows=""):
        """A trusted history: sales of 30 to 300, lead times of 10 to 20, reordered below `days`."""
        rng, rows = random.Random(1), ""
        for k in range(200):
            sales, lead, cover = 30 * (k % 10 + 1), 10 + k % 11, rng.uniform(0, 2.5) * days(15)
            rows += f"P{k},{sales},{round(sales * cover / 30)},{lead},{int(cover < days(lead))}\n"
        return self.write_file(HEADER + rows + extra_rows, "past.csv")

    def test_missing_feature_gives_no_reorder_point(self):
        week = self.write_file(STOCK + "A,,5,9\nB,9,,9\nC,9,5,\n")
        for options in ([], ["--hidden", 3]):
            order = self.run_and_read_order(
                self.write_history("linear"), *options, "--decide", week
            ).values()
            cells = [(row["status"], row["reorder_point"], row["order_quantity"]) for row in order]
            self.assertEqual(cells, [("check", "", "")] * 3)

    def test_stockout_risk_is_checked_when_the_policy_waits(self):
        past = self.write_noiseless_history(
            lambda lead: lead / 2, "Short,60,30,20,\nLasts,60,40,20,\n"
        )
        note = "the rule says wait but the stock will not last the lead time | "
        note += "84 would do if you order"
        self.assertEqual(
            {name: row["note"] for name, row in self.run_and_read_order(past).items()},
            {"Short": note},
        )

    def test_quantity_over_a_year_of_sales_is_checked(self):
        row = self.run_and_read_order(
            self.write_noiseless_history(lambda lead: 30 * lead, "Hoard,60,0,20,\n")
        )["Hoard"]
        note = "the rule says reorder but asks for over a year of sales | 114 would do if you order"
        self.assertEqual((row["status"], row["order_quantity"], row["note"]), ("check", "", note))

    def test_baseline_decides_outside_the_training_range(self):
        rows = "Slow,14,0,23,\nLow,16,20,20,\nQuick,30,0,4,\nHuge,601,0,20,\nFar,30,0,41,\n"
        rows += "Slow full,14,15,23,\nHuge full,601,600,20,\nTop,600,0,40,\n"
        order = self.run_and_read_quantities(
            self.write_noiseless_history(lambda lead: 3 * lead, rows)
        )
        self.assertEqual((order.pop("Low").isdigit(), order.pop("Top").isdigit()), (True, True))
        self.assertEqual(order, {"Slow": "28", "Quick": "41", "Huge": "check", "Far": "check"})
        self.assertIn("The textbook rule decides 6 products outside", self.last_result.stdout)
        rows = self.read_output_rows("semana.csv")
        noted = {row["product"] for row in rows if "decided by the textbook rule" in row["note"]}
        self.assertEqual(noted, {"Slow", "Quick", "Huge", "Far", "Slow full", "Huge full"})

    def test_implausible_values_are_checked(self):
        rows = "Date,30,5,45123\nYear,30,999,366\nLost,30,-31,10\nOwed,30,-30,10\n"
        order = {"Date": "check", "Year": "check", "Lost": "check", "Owed": "77"}
        self.assertEqual(self.run_and_read_quantities(self.write_file(STOCK + rows)), order)

    def test_zero_demand_is_listed_only_if_previously_ordered(self):
        for answer, listed in [(0, {}), (1, {"Idle": "check"})]:
            rows = "".join(f"Old {k},0,0,10,{answer}\nKept {k},0,9,10,0\n" for k in range(5))
            past = self.write_noiseless_history(
                lambda lead: lead + 7, rows + "Idle,0,0,10,\nShelved,0,8,10,\n"
            )
            self.assertEqual(self.run_and_read_quantities(past), listed)
            self.assertEqual(
                "1 product with neither sales nor stock" in self.last_result.stdout, not listed
            )

    def test_baseline_decides_with_a_single_class(self):
        self.assertEqual(
            self.run_and_read_quantities(self.write_file(HEADER + "A,9,2,3,1\nB,30,0,3,\n")),
            {"B": "40"},
        )

    def test_three_consecutive_rejections_give_a_check(self):
        for answers, actual in [("1000", "check"), ("0001", "40"), ("00", "40")]:
            rows = "".join(f"A,30,2,3,{answer}\nA,30,99,3,0\n" for answer in answers)
            self.assertEqual(
                self.run_and_read_quantities(self.write_file(HEADER + rows + "a,30,0,3,\n")),
                {"a": actual},
            )


class ProductIdentityTests(CliTestCase):
    def test_code_name_and_location_identify_a_product(self):
        rows = "1,Screw,N\n2,Screw,N\n2,Screw,S\n2,Bolt,S\n3,,S\n,Glue,S\n".replace(
            "\n", ",30,0,3\n"
        )
        self.assert_run_succeeds(self.write_file("sku,name,store,sales,stock,lead time\n" + rows))
        lines = [
            "/".join(map(r.get, ["code", "product", "location"]))
            for r in self.read_output_rows("pedido.csv")
        ]
        self.assertEqual(
            lines, ["1/Screw/N", "2/Screw/N", "2/Screw/S", "2/Bolt/S", "3/3/S", "/Glue/S"]
        )
        self.assertIn(
            "reorder 6 and check 0",
            self.assert_run_succeeds(self.temp_directory / "table.csv").stdout,
        )

    def test_duplicate_rows_are_checked_until_a_column_separates_them(self):
        rows = "{},Cement,120,10,20\n{},cement ,120,900,20\n{},Sand,9,99,3\n{},Sand,9,98,3\n"
        for header, cells, role, after in [
            ("month", ["2026-01", "2026-02"], "date", {}),
            ("site", ["North", "South"], "location", {"Cement": "218"}),
        ]:
            path = self.write_file(f"{header},{STOCK}" + rows.format(*cells, *cells))
            self.assertEqual(list(self.run_and_read_quantities(path).values()), ["check"])
            self.assertIn(
                'add --column "location=HEADER", or code, or date', self.last_result.stdout
            )
            self.assertEqual(len(self.read_output_rows("semana.csv")), 2)
            self.assertEqual(
                self.run_and_read_quantities(path, "--column", f"{role}={header}"), after
            )

    def test_decide_row_replaces_the_undecided_row(self):
        past = self.write_file("code," + STOCK + "007,A,30,0,3\n8,B,30,0,3\n9,C,30,0,3\n")
        for week in ("code," + STOCK + "7,a,30,99,3\n8,B,30,5,3", STOCK + "a,30,99,3\nB,30,5,3"):
            order = self.run_and_read_quantities(
                past, "--decide", self.write_file(week, "week.csv")
            )
            self.assertEqual(order, {"B": "35", "C": "40"})

    def test_two_decide_rows_matching_one_product_stay_distinct(self):
        week = self.write_file("code," + STOCK + "7,Screw,30,0,3\n7,Bolt,30,5,3", "week.csv")
        past = self.write_file("code," + STOCK + "7,Screw,30,9,3\n")
        self.assertEqual(
            self.run_and_read_quantities(past, "--decide", week), {"Screw": "40", "Bolt": "35"}
        )

    def test_override_is_applied_and_is_not_training_data(self):
        rows = {
            "Urgent,300,0,20,0,": None,
            "Zero,300,0,20,,0": None,
            "Mine,1,99,3,,500": "500",
            "Idle,0,0,3,,7": "7",
            "Yes,30,99,3,1,": "30",
            "Typo,30,0,45123,1,": "360",
            "Open,30,0,3,,": "40",
            "Unclear,30,0,3,,two": "check",
        }
        week = self.write_file(HEADER.replace("\n", ",order_quantity\n") + "\n".join(rows))
        order = self.run_and_read_quantities(SAMPLE_PATH, "--decide", week)
        self.assertEqual(
            order, {row.split(",")[0]: actual for row, actual in rows.items() if actual}
        )
        self.assertIn("Hits: 12 of 12", self.last_result.stdout)

    def test_order_quantity_without_zeros_is_not_a_decision(self):
        path = self.write_file(
            STOCK.replace("\n", ",order quantity\n") + "A,30,0,3,5\nB,30,99,3,5\n"
        )
        self.assertEqual(self.run_and_read_quantities(path), {"A": "40"})
        self.assertIn("a usual size, and no decision", self.last_result.stdout)


class QueryTests(CliTestCase):
    def test_query_prints_its_answer_last_and_writes_nothing(self):
        for case, answer in [
            ([120, "50,5", 20], "Its reorder point is 108.\nAnswer: 1 (reorder 178 units)\n"),
            ([120, "-1,5", 20], "Answer: 1 (reorder 230 units)\n"),
            ([120, 400, 20], "Answer: 0 (do not reorder)\n"),
            ([0, 0, 20], "Answer: 0 (do not reorder)\n"),
            ([120, 0, 400], "may be a typo.\nAnswer: 1 (check by hand)\n"),
        ]:
            self.assertEqual(
                self.assert_run_succeeds(SAMPLE_PATH, "--ask", *case).stdout[-len(answer) :], answer
            )
        self.assertFalse(self.output_directory.exists())

    def test_invalid_query_fails_before_training(self):
        with mock.patch.object(pr, "select_models", side_effect=AssertionError):
            for case in ([1, 2], [1, "x", 3], [1, "nan", 3], [1, 2, -3], ["1.200", 2, 3]):
                self.assert_run_fails([SAMPLE_PATH, "--ask", *case], exit_code=2)
            self.assert_run_fails(
                [DATA_DIRECTORY / "suma.csv", "--target", "sum", "--ask", 1, "x"], exit_code=2
            )

    def test_query_reports_learned_lot_sizing(self):
        rows = "".join(f"P{k},30,{k},10,{61 - k}\n" for k in range(12))  # each up to 61
        past = self.write_file(
            "product,sales,stock,lead time,order_quantity\nZ,30,90,10,0\n" + rows
        )
        out = self.assert_run_succeeds(past, "--ask", 30, 5, 10).stdout
        self.assertIn("sized as you size them: to the reorder point plus 43.5 days", out)
        self.assertIn("reorder 56 units", out)
