"""Open orders from earlier sheets, confirmed or not."""

import os
import random
import shutil

from tests import shops
from tests.sheets import CRASH_SCRIPT, FORMAT_2_SHEET, SheetTestCase
from tests.support import DATA_DIRECTORY, ROOT, SAMPLE_PATH, get_date


class OpenOrderTests(SheetTestCase):
    def test_order_states_over_time(self):
        self.write_sheet(self.run_and_edit_sheet())
        for days, on_order, order in [
            (1, "85", {}),
            (8, "85", {}),
            (9, "0", {"Saw": "check"}),
            (15, "0", {"Saw": "check"}),
            (67, "0", {"Saw": "check"}),
            (68, "0", {"Saw": "85"}),
        ]:
            self.advance_without_sales(days)
            self.assertEqual(
                (self.run_shop(), self.read_sheet_cell("Saw", "on_order")), (order, on_order), days
            )
            expected = [85 * (days <= 8), 85 * (8 < days < 68), 85 * (days >= 68)]
            summary = "85 units ordered = 0 received + {} on order + {} overdue + {} written off."
            self.assertIn(summary.format(*expected), self.last_result.stdout)

    def test_receipt_is_inferred_from_stock_and_sales(self):
        self.write_sheet(self.run_and_edit_sheet(Saw=40))
        self.advance_with_sales(14, saws=5 + 40 - 28)
        self.assertEqual(self.run_shop(), {"Saw": "73"})
        self.write_exports(
            self.STOCK.replace(",5", ",0"),
            template="{},A1,1\n",
            end=14,
            extra_rows=self.build_sales_lines("{},S1,2\n", end=2),
        )
        self.assertEqual(self.run_shop(), {"Saw": "check"})
        self.assertIn(
            "40 ordered on 2026-09-30 may not have come", self.read_sheet_cell("Saw", "note")
        )

    def test_receipt_is_inferred_without_sales_lines(self):
        (self.shop_directory / "ventas.csv").unlink()
        stock = "date,product,sales,stock\n{},Saw,60,{}\n"
        self.write_file(stock.format(get_date(0), 5), "datos/productos.csv")
        self.write_sheet(self.run_and_edit_sheet(Saw=40))
        for saws, order in [(17, "73"), (0, "check"), (5, "check")]:
            self.write_file(stock.format(get_date(14), saws), "datos/productos.csv")
            self.assertEqual(self.run_shop(), {"Saw": order})

    def test_blank_is_not_ordered_and_copies_count_once(self):
        rows = self.run_and_edit_sheet(Saw="", Axe=12)
        for name in "abc":
            self.write_sheet(rows, f"datos/decisiones/{name}.csv")
        self.advance_without_sales(7)
        self.assertEqual(
            (self.run_shop(), self.read_sheet_cell("Axe", "on_order")), (self.DEFAULT_ORDER, "12")
        )

    def test_conflicting_copies_and_distinct_sheets(self):
        saw, axe = self.run_and_edit_sheet(Saw=10)
        self.write_sheet([saw, axe], "datos/decisiones/b.csv")
        self.advance_without_sales(7)
        for axes, open_orders in [(40, "0"), (41, "40")]:
            rows = [saw | {"order_quantity": 30, "on_order": 1}, axe | {"stock": axes}]
            self.write_sheet(rows, "datos/decisiones/a.csv")
            self.run_shop()
            self.assertEqual(self.read_sheet_cell("Saw", "on_order"), open_orders)

    def test_early_or_partial_receipt_counts_once(self):
        self.write_sheet(self.run_and_edit_sheet(Saw=40))
        for received in (40, 15, 0):
            self.advance_with_sales(2, saws=5 - 4 + received)
            self.assertEqual(
                (self.run_shop(), self.read_sheet_cell("Saw", "on_order")), ({}, str(40 - received))
            )
        self.advance_with_sales(8, saws=5 - 16 + 40)
        self.assertEqual(self.run_shop(), {"Saw": "61"})

    def test_return_is_not_a_receipt(self):
        self.write_sheet(self.run_and_edit_sheet())
        extra_rows = f"{get_date(1)},S1,-2\n{get_date(2)},S1,-50\n"
        self.write_exports("code,product,stock\nS1,Saw,53\n", end=2, extra_rows=extra_rows)
        self.run_shop()
        self.assertEqual(self.read_sheet_cell("Saw", "on_order"), "85")

    def test_days_before_the_export_count_at_the_usual_rate(self):
        self.write_file("--lead-time 30", "datos/opciones.txt")
        self.write_sheet(self.run_and_edit_sheet(Saw=100))
        self.write_exports("code,product,stock\nS1,Saw,25\n", template="{},S1,2\n", end=20, days=10)
        self.run_shop()
        self.assertEqual(self.read_sheet_cell("Saw", "on_order"), "40")  # 25 - 5 + 2 × 20 came

    def test_small_shortfall_is_not_overdue(self):
        self.write_sheet(self.run_and_edit_sheet(Saw=40))
        for received, order in [(32, "71"), (31, "check")]:
            self.advance_with_sales(9, saws=5 - 18 + received)
            self.assertEqual(self.run_shop(), {"Saw": order})

    def test_unknown_quantity_is_checked_while_it_may_arrive(self):
        self.write_sheet(self.run_and_edit_sheet(Saw="79 pzas"))
        for days, order in [(3, "check"), (67, "check"), (68, "85")]:
            self.advance_without_sales(days)
            self.assertEqual(self.run_shop(), {"Saw": order})
            self.assertEqual(
                "cannot be read" in self.read_sheet_cell("Saw", "note"), order == "check"
            )

    def test_zero_on_order_column_defers_to_the_sheets(self):
        self.write_sheet(self.run_and_edit_sheet(Saw=40))
        for header, cells, open_orders in [
            ("stock,Incoming", "1,0", "40"),
            ("Forecasted Quantity,Incoming", "1,0", "40"),
            ("Forecasted Quantity,Incoming", "41,40", "0"),
            ("Projected Qty,En camino", "41,40", "0"),
        ]:
            self.write_exports(
                f"code,product,{header}\nS1,Saw,{cells}\n", template="{},S1,2\n", end=2
            )
            self.assertEqual(
                (self.run_shop(), self.read_sheet_cell("Saw", "on_order")),
                ({}, open_orders),
                header,
            )

    def test_on_order_matches_a_simulation(self):
        for seed in range(6):
            self.setUp()
            rng, leads = random.Random(seed), {f"P{k}": 3 + 5 * k for k in range(8)}
            stock, open_orders = dict.fromkeys(leads, 150), []
            sales = [(get_date(-k), code, 2) for k in range(9, 0, -1) for code in leads]
            for today in range(71):
                for code in leads:
                    stock[code] += sum(
                        n for when, c, n in open_orders if (when, c) == (today, code)
                    )
                    units = min(stock[code], rng.choice([-1, 0, 1, 2, 3, 9]))
                    stock[code] -= units
                    sales.append((get_date(today), code, units))
                sales.append((get_date(today), "Bag", 1))
                if today % 7:
                    continue
                rows = [(code, stock[code], lead) for code, lead in leads.items()]
                shops.write_table(
                    self.shop_directory / "productos.csv", rows, ["code", "stock", "lead time"]
                )
                shops.write_table(
                    self.shop_directory / "ventas.csv", sales, ["date", "code", "qty"]
                )
                orders = {code: rng.choice([0, rng.randint(1, 60)]) for code in leads}
                sheet = self.run_and_edit_sheet(**orders)
                for row in sheet:
                    true = sum(n for when, c, n in open_orders if c == row["code"] and when > today)
                    self.assertEqual(row["on_order"], str(true), (seed, today, row))
                self.write_sheet(sheet)
                for code, units in orders.items():
                    part = rng.choice([0, rng.randint(0, units)])
                    after = max([today + 1, *(when for when, c, _ in open_orders if c == code)])
                    for size in (part, units - part):
                        due = today + leads[code]
                        open_orders.append((rng.choice([due, rng.randint(after, due)]), code, size))

    def test_localized_earlier_date_is_read_as_recent(self):
        self.write_sheet(
            [row | {"date": "05/10/2026"} for row in self.run_and_edit_sheet()],
            "datos/decisiones/a.csv",
        )
        self.advance_without_sales(12)
        self.assertEqual((self.run_shop(), self.read_sheet_cell("Saw", "on_order")), ({}, "85"))

    def test_heading_in_a_sheet_is_skipped(self):
        sheet = "product,order_quantity,date\nTOOLS\nSaw,60,05/10/2026\n"
        self.write_file(sheet, "datos/decisiones/a.csv")
        self.advance_without_sales(12)
        self.assertEqual((self.run_shop(), self.read_sheet_cell("Saw", "on_order")), ({}, "60"))

    def test_stock_file_on_order_takes_precedence(self):
        for filed in (False, True):
            self.write_exports()
            rows = self.run_and_edit_sheet()
            if filed:
                self.write_sheet(rows)
            self.write_exports("code,product,stock,on_order\nS1,Saw,0,10\n", end=7)
            self.assertEqual(self.run_shop(), {"Saw": "80"})

    def test_format_2_sheet_is_an_order(self):
        self.write_file(FORMAT_2_SHEET, "datos/decisiones/old.csv")
        self.advance_without_sales(7)
        self.assertEqual((self.run_shop(), self.read_sheet_cell("Saw", "on_order")), ({}, "60"))
        self.assertEqual(
            [row["expected"] for row in self.read_output_rows("predicciones.csv")][:2], ["1", "1"]
        )


class UnconfirmedSheetTests(SheetTestCase):
    ARCHIVE_NAME = "semana-2026-09-30.csv"

    def setUp(self):
        super().setUp()
        self.run_shop()
        self.first_sheet = self.snapshot_outputs()["semana.csv"]
        self.advance_without_sales(7)

    def test_sheet_is_archived_while_it_may_arrive(self):
        for days in (7, 7, 15):
            self.advance_with_sales(days, saws=0)
            self.assertEqual(self.run_shop(), {"Saw": "check"})
            self.assertEqual(self.snapshot_outputs()[self.ARCHIVE_NAME], self.first_sheet)
            actual = (
                f"{self.ARCHIVE_NAME}. If you sent it, move it to decisiones; if not, delete it."
            )
            self.assertIn(actual, self.last_result.unwrapped_stdout)
        self.advance_with_sales(16, saws=0)
        self.assertEqual(self.run_shop(), {"Saw": "90"})
        self.assertEqual(len(self.snapshot_outputs()), 5)

    def test_later_sheet_is_not_mistaken_for_a_copy(self):
        self.run_shop()
        self.advance_without_sales(3)
        self.write_sheet(self.run_and_edit_sheet())
        self.advance_without_sales(6)
        self.assertEqual(self.run_shop(), {"Saw": "check"})
        self.assertIn("semana-2026-09-30.csv", self.snapshot_outputs())

    def test_filing_or_deleting_the_archive_clears_the_check(self):
        self.run_shop()
        filed = shutil.move(
            self.output_directory / self.ARCHIVE_NAME, self.shop_directory / "decisiones"
        )
        self.assertEqual((self.run_shop(), self.read_sheet_cell("Saw", "on_order")), ({}, "85"))
        shutil.move(filed, self.temp_directory)
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_receipt_is_not_credited_to_a_later_order(self):
        self.write_exports(end=0)
        self.write_sheet(self.run_and_edit_sheet(Saw=30), "salida/semana.csv")
        self.advance_with_sales(2, saws=1)
        self.write_sheet(self.run_and_edit_sheet(Saw=30))
        self.advance_with_sales(8, saws=1 - 12 + 30)
        self.assertEqual(self.run_shop(), {"Saw": "check"})

    def test_other_commands_do_not_delete_the_archive(self):
        arguments = [DATA_DIRECTORY / "suma.csv", "--target", "sum"]
        for argv in (arguments, [DATA_DIRECTORY / "tienda"], [SAMPLE_PATH], arguments):
            self.assert_run_succeeds(*argv)
            self.assertEqual(self.snapshot_outputs()[self.ARCHIVE_NAME], self.first_sheet)
        self.assertEqual(self.run_shop(), {"Saw": "check"})
        self.advance_without_sales(16)
        self.run_shop()
        self.assertEqual(
            [name for name in self.snapshot_outputs() if "-" in name], ["semana-2026-09-30-2.csv"]
        )

    def test_overrides_survive_another_command(self):
        self.write_exports()
        self.write_sheet(self.run_and_edit_sheet(Saw=20), "salida/semana.csv")
        self.assert_run_succeeds(SAMPLE_PATH)
        for _ in range(2):
            self.assertEqual(self.run_shop(), {"Saw": "20"})

    def test_crash_after_any_rename_keeps_the_sheet(self):
        before = self.snapshot_outputs()
        for renames in range(1, 7):
            shutil.rmtree(self.output_directory)
            for name, content in before.items():
                self.write_file(content, f"salida/{name}")
            crash_script = self.write_file(
                CRASH_SCRIPT.format(ROOT=str(ROOT), renames=renames), "killer.py"
            )
            self.assertEqual(
                self.run_subprocess(
                    self.shop_directory, "--out", self.output_directory, script=crash_script
                ).exit_code,
                9,
            )
            self.assertEqual(self.run_shop(), {"Saw": "check"})

    def test_rerun_or_filing_leaves_no_archive(self):
        self.write_exports()
        self.run_shop("--cover", 10)
        self.write_sheet(self.run_and_edit_sheet(Saw=20))
        self.run_shop()
        self.advance_without_sales(7)
        self.run_shop()
        self.assertEqual(len(self.snapshot_outputs()), 5)

    def test_edited_archive_is_backed_up(self):
        self.run_shop()
        (self.output_directory / self.ARCHIVE_NAME).write_bytes(
            edited := self.first_sheet.replace(b",85,,", b",50,mine,")
        )
        self.advance_with_sales(30, saws=0)
        self.run_shop()
        self.assertIn(edited, self.snapshot_outputs().values())

    def test_other_shops_or_future_sheet_is_ignored(self):
        self.write_exports("code,product,stock\nP1,Pump,5\n", template="{},P1,2\n", end=7)
        self.assertEqual(self.run_shop(), {"Pump": "85"})
        self.write_exports("code,product,stock\nP1,Pump,4\n", template="{},P1,2\n", end=3)
        self.assertEqual(self.run_shop(), {"Pump": "86"})

    def test_undated_table_depends_only_on_its_rows(self):
        (self.shop_directory / "ventas.csv").unlink()
        for days, saws in enumerate([5, 4]):
            path = self.write_file(f"code,sales,stock\nSaw,60,{saws}\n", "datos/productos.csv")
            os.utime(path, (0, 1_800_000_000 + days * 24 * 3600))
            self.assertEqual(self.run_shop(), {"Saw": str(90 - saws)})
