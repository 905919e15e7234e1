"""Six weeks of the README's routine on the example shop, with the sheet saved by LibreOffice."""

import csv
import shutil
import unittest
from collections import Counter

from tests import shops
from tests.support import DATA_DIRECTORY, CliTestCase, copy_directory, get_date, run_libreoffice

ENGLISH, SPANISH = 1033, 3082  # LibreOffice's language identifiers
LOCALE_SETTING = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Setup/L10N"><prop oor:name="ooSetupSystemLocale">
<value>{}</value></prop></item></oor:items>"""


def read_rows(path, delimiter=","):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines(), delimiter=delimiter))


def write_rows(path, rows, delimiter=","):
    shops.write_table(path, map(dict.values, rows), list(rows[0]), delimiter=delimiter)


@unittest.skipUnless(shutil.which("soffice"), "needs LibreOffice on PATH")
class WeeklyRoutineTests(CliTestCase):
    def save_with_libreoffice(self, path, delimiter, language):
        """Open `path` with dates and numbers detected, and save it in place."""
        csv_filter = f"Text - txt - csv (StarCalc):{ord(delimiter)},34,76,1,,{language},false,true"
        saved_directory = self.temp_directory / "saved"
        arguments = f"--infilter={csv_filter}", "--convert-to", f"csv:{csv_filter}"
        run_libreoffice(self.temp_directory, *arguments, "--outdir", saved_directory, path)
        shutil.move(saved_directory / path.name, path)

    def advance_week(self, shop_directory, week, deliveries):
        """Sell a unit a day of each product in stock, and receive the `deliveries` that are due."""
        products = read_rows(shop_directory / "productos.csv")
        sales = read_rows(shop_directory / "ventas.csv")
        for day in range(7 * week + 1, 7 * week + 8):
            for product in products:
                stock = int(product["stock"]) + deliveries.pop((day, product["code"]), 0)
                product["stock"] = max(0, stock - 1)
                if stock:
                    values = [f"W{day}", get_date(day), product["code"], product["product"], 1]
                    sales.append(dict(zip(sales[0], values)))
        write_rows(shop_directory / "productos.csv", products)
        write_rows(shop_directory / "ventas.csv", sales)

    def run_six_weeks(self, separator, language, locale):
        shop_directory, deliveries = self.temp_directory / "tienda", Counter()
        copy_directory(DATA_DIRECTORY / "tienda", shop_directory)
        self.write_file(f"--separator {separator}", "tienda/opciones.txt")
        self.write_file(LOCALE_SETTING.format(locale), "profile/user/registrymodifications.xcu")
        delimiter, path = (
            {"comma": ",", "semicolon": ";"}[separator],
            self.output_directory / "semana.csv",
        )
        for week in range(6):
            self.assert_run_succeeds(shop_directory)
            rows = read_rows(path, delimiter)
            for row in rows:
                expected = sum(n for (_, code), n in deliveries.items() if code == row["code"])
                self.assertEqual(int(row["on_order"]), expected, (week, row))
            rows[0]["order_quantity"], rows[-1]["order_quantity"] = (
                "0",
                "1200" if week == 2 else "12",
            )
            write_rows(path, rows, delimiter)
            self.save_with_libreoffice(path, delimiter, language)
            actual = self.run_and_read_quantities(shop_directory, "--confirm", separator=delimiter)
            ordered = [row for row in rows if row["order_quantity"] not in ("", "0")]
            firm = {name: quantity for name, quantity in actual.items() if quantity != "check"}
            self.assertEqual(firm, {row["product"]: row["order_quantity"] for row in ordered})
            for row in ordered:
                due_day = 7 * week + int(row["supplier_lead_time"])
                deliveries[due_day, row["code"]] += int(row["order_quantity"])
            self.advance_week(shop_directory, week, deliveries)
        self.assertEqual(len(list(shop_directory.glob("decisiones/*.csv"))), 6)
        self.assertEqual(len(self.snapshot_outputs()), 5)

    def test_comma_in_an_english_locale(self):
        self.run_six_weeks("comma", ENGLISH, "en-US")

    def test_comma_in_a_spanish_locale(self):
        self.run_six_weeks("comma", SPANISH, "es-ES")

    def test_semicolon_in_an_english_locale(self):
        self.run_six_weeks("semicolon", ENGLISH, "en-US")

    def test_semicolon_in_a_spanish_locale(self):
        self.run_six_weeks("semicolon", SPANISH, "es-ES")
