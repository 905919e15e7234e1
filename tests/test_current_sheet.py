"""The current sheet: its overrides reach the order, and only this week's."""

import os
import re
import shutil
import unittest

from tests.sheets import FORMAT_2_SHEET, SheetTestCase
from tests.support import run_libreoffice


class OverrideTests(SheetTestCase):
    def test_overrides_apply_from_every_sheet_location(self):
        for name, decide in [
            ("datos/decisiones/a.csv", False),
            ("datos/decisiones/a.csv", True),
            ("salida/semana.csv", False),
            ("salida/semana.csv", True),
            ("elsewhere.csv", True),
        ]:
            path = self.write_sheet(self.run_and_edit_sheet(Saw=0, Axe=60), name)
            for _ in range(2):
                self.assertEqual(self.run_shop(*["--decide", path] * decide), {"Axe": "60"}, name)
            self.assertIn("2 corrections in", self.last_result.stdout)
            self.assertIn("No perceptron was trained", self.last_result.stdout)
            self.assertIn(b"Total: 1 line, 60 units.", self.snapshot_outputs()["informe.html"])
            self.assertEqual(
                [self.read_sheet_cell(p, "suggested") for p in ("Saw", "Axe")], ["85", "0"]
            )
            self.assertEqual(self.read_sheet_cell("Axe", "on_order"), "0")
            path.unlink()

    def test_blank_or_wait_status_orders_nothing(self):
        saw, axe = self.run_and_edit_sheet()
        for change, shown in [({"order_quantity": ""}, ""), ({"status": "Wait"}, "0")]:
            self.write_sheet([saw | change, axe])
            self.assertEqual(
                (self.run_shop(), self.read_sheet_cell("Saw", "order_quantity")), ({}, shown)
            )
            self.write_sheet(self.read_output_rows("semana.csv"))
            self.assertEqual(
                (self.run_shop(), self.read_sheet_cell("Saw", "order_quantity")), ({}, shown)
            )

    def test_regenerated_sheet_accepts_further_overrides(self):
        self.write_sheet(self.run_and_edit_sheet(Saw=0, Axe=9))
        axe, saw = self.run_and_edit_sheet(Saw=85)
        self.write_sheet([axe | {"status": "wait"}, saw], "salida/semana.csv")
        self.assertEqual(self.run_shop("--confirm"), self.DEFAULT_ORDER)

    def test_filed_sheet_stands_under_changed_options(self):
        self.write_sheet(self.run_and_edit_sheet(Axe=3))
        for options, note in [([], ""), (["--cover", 10], "as on the confirmed sheet")]:
            self.assertEqual(self.run_shop(*options), {"Saw": "85", "Axe": "3"})
            self.assertEqual(self.read_sheet_cell("Saw", "note"), note)
            self.assertEqual(self.read_sheet_cell("Saw", "suggested"), "85")

    def test_filed_zero_or_blank_never_becomes_a_firm_order(self):
        saw, axe = self.run_and_edit_sheet()
        for status, quantity, expected in [("wait", 0, {}), ("check", "", {"Saw": "check"})]:
            cells = {"status": status, "order_quantity": quantity, "suggested": quantity}
            self.write_sheet([saw | cells, axe])
            self.assertEqual(self.run_shop(), expected)

    def test_sheet_filed_under_its_output_name_is_an_error_only_this_week(self):
        self.write_sheet(self.run_and_edit_sheet(), "datos/decisiones/Semana.csv")
        self.assert_run_fails([self.shop_directory], "Rename it to 2026-09-30.csv")
        self.advance_without_sales(7)
        self.assertEqual((self.run_shop(), self.read_sheet_cell("Saw", "on_order")), ({}, "85"))

    def test_fraction_is_checked_unless_the_product_is_divisible(self):
        for stock, units, pack, typed, expected in [
            (5, 2, "", "1.200", "check"),
            (5, 2, "", "2,5", "check"),
            (5.5, 2, "", "2.5", "2.5"),
            (5, 1.5, "", "2.5", "2.5"),
            (5, 2, 0.5, "2.5", "2.5"),
        ]:
            self.write_exports(
                f"code,product,stock,pack\nS1,Saw,{stock},{pack}\n", template=f"{{}},S1,{units}\n"
            )
            path = self.write_sheet(self.run_and_edit_sheet(Saw=typed))
            self.assertEqual(self.run_shop(), {"Saw": expected}, typed)
            path.unlink()

    def test_unusual_typed_quantity_stands_and_is_called_out(self):
        self.write_exports("code,product,stock,pack\nS1,Saw,5,6\nA1,Axe,40,\n")
        for typed, remarks in [
            (720, []),
            (726, ["over a year of sales"]),
            (85, ["not in whole packs"]),
        ]:
            self.write_sheet(self.run_and_edit_sheet(Saw=typed))
            self.assertEqual(self.run_shop(), {"Saw": str(typed)})
            for text in (self.last_result.stdout, self.snapshot_outputs()["informe.html"].decode()):
                self.assertEqual(re.findall(f"typed it, but (.*): {typed} × Saw", text), remarks)

    def test_two_filed_copies_must_agree(self):
        rows = self.run_and_edit_sheet(Saw=50)
        self.write_sheet(rows, "datos/decisiones/north.csv")
        self.run_shop()
        self.write_sheet(self.read_output_rows("semana.csv"), "datos/decisiones/south.csv")
        self.assertEqual(self.run_shop(), {"Saw": "50"})
        for quantity in (70, 0, ""):
            self.write_sheet([rows[0] | {"order_quantity": quantity}], "datos/decisiones/south.csv")
            self.assert_run_fails(
                [self.shop_directory], "north.csv", "south.csv", 'disagree about "Saw"'
            )

    def test_supplier_rows_may_be_filed_separately(self):
        saw, axe = self.run_and_edit_sheet(Saw=50, Axe=6)
        self.write_sheet([saw], "datos/decisiones/north.csv")
        self.write_sheet([axe], "datos/decisiones/south.csv")
        self.assertEqual(self.run_shop(), {"Saw": "50", "Axe": "6"})
        self.advance_without_sales(3)
        self.run_shop()
        self.assertEqual(
            [self.read_sheet_cell(name, "on_order") for name in ("Saw", "Axe")], ["50", "6"]
        )

    def test_sheet_dated_later_is_current_and_counts_once(self):
        for text in ("2026-10-01", "01/10/2026", "10/2/26"):
            self.write_exports()
            self.write_sheet(
                [r | {"date": text} for r in self.run_and_edit_sheet(Saw=20)],
                "datos/decisiones/a.csv",
            )
            self.assertEqual(self.run_shop(), {"Saw": "20"})
            self.advance_without_sales(7)
            self.assertEqual(
                (self.run_shop(), self.read_sheet_cell("Saw", "on_order")), ({"Saw": "65"}, "20")
            )
            shutil.rmtree(self.output_directory)
            (self.shop_directory / "decisiones" / "a.csv").unlink()

    def test_order_file_filed_as_a_sheet_is_an_error(self):
        self.run_shop()
        shutil.copyfile(
            self.output_directory / "pedido.csv", self.shop_directory / "decisiones" / "monday.csv"
        )
        self.assert_run_fails(
            [self.shop_directory], "monday.csv is this week's order", "add --confirm"
        )

    def test_misplaced_sheet_is_applied_or_reported(self):
        rows = self.run_and_edit_sheet(Saw=20)
        for name in ("datos/decisiones/2026/a.csv", "salida/2026-09-30.csv"):
            (self.temp_directory / name).parent.mkdir(exist_ok=True)
            path = self.write_sheet(rows, name)
            self.assertEqual(self.run_shop(), {"Saw": "20"})
            path.unlink()
        path = self.write_sheet(rows, "datos/semana 40.csv")
        self.assert_run_fails(
            [self.shop_directory], "semana 40.csv is an order sheet", "Move it into"
        )
        self.assertEqual(self.run_shop("--decide", path), {"Saw": "20"})

    def test_console_gives_the_next_step_and_the_sheets_read(self):
        rows, path = (
            self.run_and_edit_sheet(Saw=20),
            self.shop_directory / "decisiones" / "2026-09-30.csv",
        )
        self.assertIn(
            f"save it:\n  {self.output_directory / 'semana.csv'}\n", self.last_result.stdout
        )
        self.assertTrue(self.last_result.stdout.endswith("with --confirm.\n"))
        self.assertNotIn(
            str(self.temp_directory).encode(), b"".join(self.snapshot_outputs().values())
        )
        self.write_sheet(rows)
        self.run_shop()
        self.assertTrue(self.last_result.stdout.endswith(f"filed as:\n  {path}\n"))
        self.advance_without_sales(7)
        self.write_sheet(self.run_and_edit_sheet())
        self.run_shop()
        self.assertIn(
            "Sheets read in decisiones: 2026-10-07.csv, 2026-09-30.csv.", self.last_result.stdout
        )

    def test_product_missing_from_the_sheet_is_checked(self):
        self.write_sheet(self.run_and_edit_sheet(Axe=3)[1:])
        self.assertEqual(self.run_shop(), {"Saw": "check", "Axe": "3"})
        self.assertIn(
            "missing from this week's sheet | 85 would do", self.read_sheet_cell("Saw", "note")
        )

    def test_invalid_quantity_is_checked(self):
        saw, axe = self.run_and_edit_sheet()
        for rows in (
            [saw | {"order_quantity": "two"}],
            [saw | {"order_quantity": 1}, saw | {"order_quantity": 2}],
        ):
            self.write_sheet([axe, *rows])
            self.assertEqual(self.run_shop(), {"Saw": "check"})

    def test_invalid_quantity_with_zero_demand_is_checked(self):
        self.write_exports(self.STOCK + "P1,Pump,3\n")
        self.write_sheet(self.run_and_edit_sheet(Pump="a box"))
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER | {"Pump": "check"})

    def test_added_row_requires_only_a_name_and_a_quantity(self):
        rows = self.run_and_edit_sheet()
        self.write_sheet(
            [*rows, dict.fromkeys(rows[0], "") | {"product": "axe", "order_quantity": 4}]
        )
        self.assertEqual(self.run_shop(), {"Saw": "85", "Axe": "4"})

    def test_total_row_is_skipped_and_unknown_product_is_an_error(self):
        rows = self.run_and_edit_sheet(Axe=5)
        total = dict.fromkeys(rows[0], "") | {"order_quantity": 90}
        for label in [{}, {"date": "Total"}, {"product": "TOTAL"}, {"product": "Total pedido"}]:
            self.write_sheet([*rows, total | label])
            self.assertEqual(self.run_shop(), {"Saw": "85", "Axe": "5"}, label)
        self.write_sheet([*rows, total | {"product": "Pump"}])
        self.assert_run_fails([self.shop_directory], 'line 4: "Pump" matches no one product')

    def test_recount_requires_the_decide_option(self):
        for name in ("salida/semana.csv", "datos/decisiones/a.csv"):
            self.write_exports()
            path = self.write_sheet(self.run_and_edit_sheet(Saw=20), name)
            self.advance_with_sales(0, saws=5, axes=41)
            self.assert_run_fails(
                [self.shop_directory], path.name, 'stock of "Axe" has changed', "--decide"
            )
            self.assertEqual(self.run_shop("--decide", path), {"Saw": "20"})
            shutil.rmtree(self.output_directory)

    def test_recount_without_overrides_regenerates_the_sheet(self):
        self.run_shop()
        self.advance_with_sales(0, saws=7)
        for _ in range(2):
            self.assertEqual(self.run_shop(), {"Saw": "83"})

    def test_thousandfold_stock_differs_unless_fractional(self):
        rows = self.run_and_edit_sheet(Saw=20)
        for stock, shown, status in [("2.125", 2125, 0), ("2", 2000, 1)]:
            self.write_exports(self.STOCK.replace(",5", f",{stock}"))
            saw, axe = rows
            self.write_sheet([saw | {"stock": shown}, axe])
            self.assertEqual(
                self.run_main(self.shop_directory, "--decimal", "point").exit_code, status
            )

    def test_format_2_sheet_is_applied(self):
        path = self.write_file(FORMAT_2_SHEET, "datos/decisiones/old.csv")
        for options in ([], ["--decide", path]):
            self.assertEqual(self.run_shop(*options), {"Saw": "60", "Axe": "7"})

    @unittest.skipUnless(shutil.which("soffice"), "needs LibreOffice on PATH")
    def test_libreoffice_round_trip_keeps_the_order(self):
        stock = "code,product,stock,cost\n10.010,Saw,5,2.5\n10.01,Axe,2.125,0.125\n"
        self.write_exports(stock, template="{},10.010,2\n{},10.01,1\n")
        self.write_sheet(self.run_and_edit_sheet(Saw=0, Axe=100), "edited.csv")
        for language in (3082, 1033):  # Spanish, then English
            csv_filter = f"Text - txt - csv (StarCalc):44,34,76,1,,{language}"
            run_libreoffice(
                self.temp_directory,
                *(f"--infilter={csv_filter}", "--convert-to", f"csv:{csv_filter}"),
                *("--outdir", self.shop_directory / "decisiones", "edited.csv"),
            )
            self.assertNotIn(
                "10.010", (self.shop_directory / "decisiones" / "edited.csv").read_text()
            )
            self.assertEqual(self.run_shop(), {"Axe": "100"})
            self.assertEqual(
                (self.read_sheet_cell("Axe", "amount"), self.read_sheet_cell("Saw", "code")),
                ("12.5", "10.010"),
            )

    def test_column_option_does_not_affect_sheets(self):
        self.write_file("--lead-time 8 --column stock=Note", "datos/opciones.txt")
        self.write_exports(self.STOCK.replace("stock", "Note"))
        self.write_sheet(self.run_and_edit_sheet(Saw=20))
        self.run_shop()
        self.write_sheet(self.read_output_rows("semana.csv"))
        self.assertEqual(self.run_shop(), {"Saw": "20"})

    def test_localized_sheet_date_is_current(self):
        self.write_exports(end=5)
        rows = self.run_and_edit_sheet(Saw=60)
        for text in ("05/10/2026", "10/5/26"):
            self.write_sheet([row | {"date": text} for row in rows], "datos/decisiones/a.csv")
            self.assertEqual(self.run_shop(), {"Saw": "60"})
        self.write_sheet([row | {"date": "Monday"} for row in rows], "datos/decisiones/a.csv")
        self.assert_run_fails([self.shop_directory], '"Monday" is not a date')


class SheetDateTests(SheetTestCase):
    def test_decide_rejects_an_earlier_sheet(self):
        path = self.write_sheet(self.run_and_edit_sheet(Saw=60), "november.csv")
        for saws in (5, 1):
            self.advance_with_sales(30, saws, axes=40)
            self.assert_run_fails(
                [self.shop_directory, "--decide", path], "november.csv is the sheet of 2026-09-30"
            )

    def test_stale_sales_export_is_an_error(self):
        self.write_sheet(self.run_and_edit_sheet(Saw=60, Axe=7))
        self.advance_with_sales(0, saws=0, axes=33)
        self.assert_run_fails(
            [self.shop_directory], "2026-09-30.csv", '"Saw"', "export the sales again"
        )

    def test_earlier_sheet_with_equal_stock_is_sent(self):
        self.write_sheet(self.run_and_edit_sheet(Saw=60))
        stock = "code,product,stock,sales,date\nS1,Saw,5,60,2026-10-07\nA1,Axe,40,30,2026-10-07\n"
        self.write_file(stock, "datos/productos.csv")
        (self.shop_directory / "ventas.csv").unlink()
        self.assertEqual((self.run_shop(), self.read_sheet_cell("Saw", "on_order")), ({}, "60"))

    def test_stock_identifies_the_week_without_a_date_column(self):
        (self.shop_directory / "ventas.csv").unlink()
        path = self.write_file("product,sales,stock\nSaw,60,5\n", "datos/productos.csv")
        self.write_sheet([r | {"date": "2020-01-01"} for r in self.run_and_edit_sheet(Saw=60)])
        self.assertEqual(self.run_shop(), {"Saw": "60"})
        path.write_text("product,sales,stock\nSaw,60,4\n")
        self.assertEqual(self.run_shop(), {"Saw": "86"})

    def test_monthly_totals_do_not_date_the_order(self):
        totals = "date,code,quantity\n2026-07,S1,62\n2026-08,S1,62\n2026-09,S1,60\n"
        for days, saws, order in [(0, 5, {"Saw": "60"}), (7, 0, {}), (21, 20, {"Saw": "70"})]:
            self.write_exports(f"code,product,stock\nS1,Saw,{saws}\n", totals)
            os.utime(self.shop_directory / "productos.csv", (0, 1_791_000_000 + days * 24 * 3600))
            if not days:
                self.write_sheet(self.run_and_edit_sheet(Saw=60))
            self.assertEqual(self.run_shop(), order)
