"""--confirm files the week's sheet atomically, and --separator sets its dialect."""

import os
import re
import shutil
from pathlib import Path
from unittest import mock

from tests.sheets import CRASH_SCRIPT, SheetTestCase
from tests.support import ROOT, SAMPLE_PATH, make_failing

FILED_NAME = "2026-09-30.csv"


class ConfirmTests(SheetTestCase):
    def edit_sheet(self, **quantities):
        """Change `quantities` in the output sheet without running, and return its bytes."""
        rows = self.read_output_rows("semana.csv")
        for row in rows:
            row["order_quantity"] = quantities.get(row["product"], row["order_quantity"])
        return self.write_sheet(rows, "salida/semana.csv").read_bytes()

    def snapshot_decisions(self):
        paths = (self.shop_directory / "decisiones").rglob("*")
        return {path.name: path.read_bytes() for path in paths if path.is_file()}

    def assert_confirm_fails(self, *phrases, exit_code=1):
        before = self.snapshot_decisions()
        self.assert_run_fails([self.shop_directory, "--confirm"], *phrases, exit_code=exit_code)
        self.assertEqual(self.snapshot_decisions(), before)

    def test_edited_sheet_is_filed_and_the_pages_follow_it(self):
        (self.shop_directory / "decisiones").rmdir()
        self.run_shop()
        content = self.edit_sheet(Saw=60, Axe=7)
        self.assertEqual(self.run_shop("--confirm"), {"Saw": "60", "Axe": "7"})
        self.assertEqual(self.snapshot_decisions(), {FILED_NAME: content})
        self.assertIn(b"Total: 2 lines, 67 units.", self.snapshot_outputs()["informe.html"])
        self.advance_without_sales(7)
        self.run_shop()
        self.assertEqual([self.read_sheet_cell(n, "on_order") for n in ("Saw", "Axe")], ["60", "7"])
        self.assertEqual(len(self.snapshot_outputs()), 5)

    def test_confirming_again_changes_nothing(self):
        for quantities in ({}, {"Saw": 60}, {"Saw": ""}, {"Saw": "1.2"}, {"Saw": "two"}):
            self.setUp()
            self.run_shop()
            content = self.edit_sheet(**quantities)
            orders = [
                self.run_shop(*options) for options in [["--confirm"]] * 2 + [[], ["--confirm"]]
            ]
            self.assertEqual(orders, orders[:1] * 4)
            self.assertEqual(self.snapshot_decisions(), {FILED_NAME: content})

    def test_further_override_replaces_the_sheet_and_keeps_each_version(self):
        self.run_shop()
        versions = []
        for quantity in (60, 70, 80):
            versions.append(self.edit_sheet(Saw=quantity))
            self.assertEqual(self.run_shop("--confirm"), {"Saw": str(quantity)})
        names = "2026-09-30-replaced-1.bak", "2026-09-30-replaced-2.bak", FILED_NAME
        self.assertEqual(self.snapshot_decisions(), dict(zip(names, versions)))
        self.assertIn(names[1], self.last_result.stdout)
        self.advance_without_sales(7)
        self.run_shop()
        self.assertEqual(self.read_sheet_cell("Saw", "on_order"), "80")

    def test_unconfirmed_edit_that_disagrees_is_an_error_whichever_is_newer(self):
        self.run_shop()
        self.run_shop("--confirm")
        self.edit_sheet(Saw=60)
        for timestamp in (1e9, 2e9):
            os.utime(self.output_directory / "semana.csv", (timestamp, timestamp))
            self.assert_run_fails([self.shop_directory], 'disagree about "Saw"', "add --confirm")

    def test_unedited_draft_does_not_replace_a_sheet_filed_by_hand(self):
        content = self.write_sheet(self.run_and_edit_sheet(Saw=60)).read_bytes()
        self.assertEqual(self.run_shop("--confirm"), {"Saw": "60"})
        self.assertEqual(self.snapshot_decisions(), {FILED_NAME: content})

    def test_sheet_filed_under_another_name_is_replaced_and_kept(self):
        old = self.write_sheet(
            self.run_and_edit_sheet(Saw=60), "datos/decisiones/a.csv"
        ).read_bytes()
        new = self.edit_sheet(Saw=70)
        self.assertEqual(self.run_shop("--confirm"), {"Saw": "70"})
        self.assertEqual(self.snapshot_decisions(), {"a-replaced-1.bak": old, FILED_NAME: new})

    def test_earlier_order_under_todays_name_is_not_replaced(self):
        self.write_sheet(self.run_and_edit_sheet(Saw=20), "datos/decisiones/2026-10-07.csv")
        self.advance_without_sales(7)
        self.run_shop()
        self.assertEqual(self.run_shop("--confirm"), {"Saw": "65"})
        self.assertEqual(sorted(self.snapshot_decisions()), ["2026-10-07-2.csv", "2026-10-07.csv"])

    def test_recounted_sheet_is_confirmed_again(self):
        self.run_shop()
        self.edit_sheet(Saw=60)
        self.run_shop("--confirm")
        self.advance_with_sales(0, saws=5, axes=41)
        self.run_shop("--decide", self.shop_directory / "decisiones" / FILED_NAME)
        for options in (["--confirm"], []):
            self.assertEqual(self.run_shop(*options), {"Saw": "60"})

    def test_missing_or_outdated_sheet_is_an_error(self):
        self.assert_confirm_fails("no sheet to confirm", "Run without --confirm")
        self.run_shop()
        for days, saws in [(7, 5), (0, 9)]:
            self.advance_with_sales(days, saws)
            self.assert_confirm_fails("is not this week's sheet")
        self.write_exports("code,product,stock\nP1,Pump,5\n", template="{},P1,2\n")
        self.assert_confirm_fails("is not this week's sheet")

    def test_rounded_barcodes_are_told_apart_by_their_stock(self):
        codes = "7501234567890", "7501234567906"
        for names in (["Saw", "Saw"], codes):
            self.setUp()
            stock = f"code,product,stock\n{codes[0]},{names[0]},5\n{codes[1]},{names[1]},9\n"
            self.write_exports(stock, template="".join(f"{{}},{code},2\n" for code in codes))
            self.run_shop()
            path = self.output_directory / "semana.csv"
            content = re.sub(rb"75012\d+", b"7.50123E+12", path.read_bytes())
            path.write_bytes(content.replace(b",81,,", b",30,,"))
            self.run_shop("--confirm")
            order = {
                row["code"]: row["order_quantity"] for row in self.read_output_rows("pedido.csv")
            }
            self.assertEqual(order, dict(zip(codes, ["85", "30"])))

    def test_unmatched_override_files_nothing(self):
        saw, axe = self.run_and_edit_sheet()
        pump = saw | {"product": "Pump", "code": "P1", "order_quantity": 4}
        self.write_sheet([saw, axe, pump], "salida/semana.csv")
        self.assert_confirm_fails("matches no one product")

    def test_confirm_is_a_usage_error_outside_the_weekly_routine(self):
        for argv in (
            [SAMPLE_PATH],
            [self.shop_directory, "--target", "stock"],
            [self.shop_directory, "--ask"],
        ):
            self.assert_run_fails([*argv, "--confirm"], "needs a shop's directory", exit_code=2)
        self.write_file("--lead-time 8 --confirm", "datos/opciones.txt")
        self.assert_run_fails([self.shop_directory], "may not hold --confirm", exit_code=2)

    def prepare_second_confirmation(self):
        self.run_shop()
        self.edit_sheet(Saw=60)
        self.run_shop("--confirm")
        return self.snapshot_decisions()[FILED_NAME], self.edit_sheet(Saw=70)

    def test_failure_at_any_step_changes_no_file(self):
        self.prepare_second_confirmation()
        for owner, name, call_count in [(os, "replace", 6), (Path, "write_bytes", 11)]:
            for index in range(call_count):
                for error, exit_code in [(OSError(28, "Disk full"), 1), (KeyboardInterrupt, 130)]:
                    function = make_failing(getattr(owner, name), index, error, after=index % 2)
                    with mock.patch.object(owner, name, function):
                        self.assert_confirm_fails(exit_code=exit_code)

    def test_crash_after_any_rename_loses_neither_version(self):
        for rename_count in range(1, 7):
            self.setUp()
            first, second = self.prepare_second_confirmation()
            source = CRASH_SCRIPT.format(ROOT=str(ROOT), renames=rename_count)
            argv = self.shop_directory, "--out", self.output_directory, "--confirm"
            result = self.run_subprocess(*argv, script=self.write_file(source, "crash.py"))
            self.assertEqual(result.exit_code, 9)
            self.assertEqual(self.run_shop("--confirm"), {"Saw": "70"})
            files = self.snapshot_decisions()
            self.assertEqual(
                (files["2026-09-30-replaced-1.bak"], files[FILED_NAME]), (first, second)
            )


class SeparatorTests(SheetTestCase):
    def test_separator_sets_the_delimiter_and_the_decimal_mark(self):
        stock = "code,product,stock\nS1,Saw,2.125\nA1,Axe,40.5\n"
        for text, name, expected in [
            (stock, "semicolon", "Saw;reorder;2,125;0;60;8;1,1;30;88;"),
            (
                stock.replace(",", ";").replace(".", ","),
                "comma",
                "Saw,reorder,2.125,0,60,8,1.1,30,88,",
            ),
        ]:
            shutil.rmtree(self.output_directory, ignore_errors=True)
            self.write_exports(text)
            self.assert_run_succeeds(self.shop_directory, "--separator", name)
            outputs = self.snapshot_outputs()
            self.assertIn(expected, outputs["pedido.csv"].decode())
            self.assertIn(expected, outputs["semana.csv"].decode())
            self.assertIn(f"product{expected[3]}expected", outputs["predicciones.csv"].decode())

    def test_sheet_is_read_back_in_its_own_dialect(self):
        self.write_exports("code,product,stock\nS1,Saw,2.125\n", template="{},S1,2\n")
        options = ["--separator", "semicolon", "--decimal", "point"]
        self.assert_run_succeeds(self.shop_directory, *options)
        path = self.output_directory / "semana.csv"
        path.write_bytes(path.read_bytes().replace(b";88;;", b";1.200;;"))
        self.assertEqual(self.run_shop(*options, "--confirm", separator=";"), {"Saw": "1200"})
