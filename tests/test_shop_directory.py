"""A shop's directory: its files, its joins and its saved options."""

import csv
import hashlib

from tests.support import DATA_DIRECTORY, STOCK, CliTestCase, copy_directory


class ShopDirectoryTests(CliTestCase):
    def write_files(self, **texts):
        for name, text in texts.items():
            self.write_file(text, f"shop/{name}.{'txt' if name == 'opciones' else 'csv'}")
        return self.temp_directory / "shop"

    def test_example_shop_order_matches_an_independent_calculation(self):
        order = self.run_and_read_order(DATA_DIRECTORY / "tienda")
        tables = {
            p.stem: list(csv.DictReader(p.read_text().splitlines()))
            for p in DATA_DIRECTORY.glob("tienda/*.csv")
        }
        leads = {row["supplier"]: int(row["supplier_lead_time"]) for row in tables["proveedores"]}
        sales = {
            row["product"]: float(row["monthly_sales"])
            for row in self.read_output_rows("semana.csv")
        }
        expected = {}
        for row in tables["productos"]:
            name, pack = row["product"], int(row["pack"])
            short = sales[name] / 30 * (leads[row["supplier"]] + 7) - int(row["stock"])
            if short > 0:
                expected[name] = -(-(short + sales[name]) // pack) * pack, float(row["unit_cost"])
        self.assertEqual(
            {name: float(row["order_quantity"]) for name, row in order.items()},
            {name: units for name, (units, _) in expected.items()},
        )
        self.assertIn(
            f"amount {sum(a * b for a, b in expected.values()):,.2f}.", self.last_result.stdout
        )
        for path in DATA_DIRECTORY.glob("tienda/*.csv"):
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            self.assertIn(
                f"{path.name}: {digest}".encode(), self.snapshot_outputs()["comprobacion.txt"]
            )

    def test_default_input_is_the_directory_and_a_file_is_read_alone(self):
        copy_directory(DATA_DIRECTORY / "tienda", self.temp_directory / "datos")
        self.assertIn("Of 60 products to decide", self.run_subprocess().stdout)
        self.assert_run_fails(
            [DATA_DIRECTORY / "tienda" / "productos.csv"], "No column holds units sold"
        )

    def test_one_error_lists_the_missing_columns_of_every_file(self):
        shop = self.write_files(
            productos="name,x\nA,1", ventas="date,name,y\n1,2,3", proveedores="a,b\n1,2"
        )
        self.assert_run_fails(
            [shop], "known as stock", "known as quantity", "known as supplier.", "--lead-time"
        )

    def test_supplier_terms_apply_by_product_and_then_by_supplier(self):
        shop = self.write_files(
            productos="code,sales,stock,vendor,lead time,cost\n"
            "1,30,0,ACE,,\n2,30,0,Ace,2,9\n03,30,0,,,\n4,30,0,Nobody,,\n",
            proveedores="code,supplier,lead time,cost,pack,min\n"
            ",Ace,13,,,\n3,Ace,,1.5,7,60\n2,Ace,,4,,\n",
        )
        order = self.run_and_read_order(shop)
        columns = ["supplier", "supplier_lead_time", "order_quantity", "amount"]
        self.assertEqual(
            {name: [row[column] for column in columns] for name, row in order.items()},
            {
                "1": ["ACE", "13", "50", ""],
                "2": ["Ace", "2", "39", "351"],
                "03": ["Ace", "13", "91", "136.5"],
                "4": ["Nobody", "", "", ""],
            },
        )
        self.assertIn("proveedores.csv: has terms for 3 of 4 products", self.last_result.stdout)

    def test_product_takes_its_own_supplier_or_the_first(self):
        shop = self.write_files(
            productos="code,sales,stock,vendor\n1,30,0,Ace\n2,30,0,Bo\n3,30,0,\n",
            proveedores="code,vendor,lead time\n1,Other,3\n2,Ace,3\n2,Bo,13\n3,Ace,3\n3,Bo,13\n",
        )
        self.assertEqual(self.run_and_read_quantities(shop), {"1": "check", "2": "50", "3": "40"})
        self.assertEqual(
            [row["supplier"] for row in self.read_output_rows("pedido.csv")], ["Bo", "Ace", "Ace"]
        )

    def test_lead_times_by_supplier_require_a_supplier_column(self):
        shop = self.write_files(
            productos="name,sales,stock\nA,1,1", proveedores="vendor,lead time\nAce,3"
        )
        self.assert_run_fails([shop], "productos.csv", "known as supplier.")

    def test_typed_options_override_saved_options(self):
        saved = '\ufeff# mine\r\n--lead-time 3 --cover 10\r\n--column "stock=En bodega"\r\n'
        shop = self.write_files(productos="name,sales,En bodega,Other\nA,30,0,5\n", opciones=saved)
        self.assertEqual(self.run_and_read_quantities(shop), {"A": "20"})
        self.assertIn(b"input opciones.txt", self.snapshot_outputs()["comprobacion.txt"])
        self.assertEqual(
            self.run_and_read_quantities(shop, "--cover", 30, "--column", "stock=Other"),
            {"A": "35"},
        )
        self.assert_run_fails(
            [self.write_files(opciones="--nonsense")], "opciones.txt", exit_code=2
        )
        self.assert_run_fails([self.write_files(opciones='--column "x')], "opciones.txt", "quote")

    def test_typed_option_overrides_every_saved_form(self):
        saved = "--column stock=Gone --decimal productos.csv=comma --encoding productos.csv=utf-16"
        text = "name,sales,Bodega,lead time\nA,30,1.500,3\n"
        shop = self.write_files(productos=text, opciones=saved + " --ask 1 2 3")
        typed = ["--column", "stock=Bodega", "--decimal", "point", "--encoding", "utf-8"]
        week = self.write_file(text.replace("A,", "B,"))
        self.assertEqual(
            self.run_and_read_quantities(shop, *typed, "--decide", week), {"A": "39", "B": "39"}
        )

    def test_per_file_encoding_and_utf8_default_for_sheets(self):
        shop = self.write_files(productos=(STOCK + "Añil,30,0,3\n").encode("cp1252"))
        sheet = "\ufeffproduct,monthly_sales,stock,order_quantity\n" + "Añil,30,1,0\n" * 3
        self.write_file(sheet, "shop/decisiones/week 1.csv")
        self.assert_run_fails([shop], '--encoding "productos.csv=cp1252"')
        for value in ("productos.csv=cp1252", "cp1252"):
            self.assertEqual(
                self.run_and_read_quantities(shop, "--encoding", value), {"Añil": "check"}
            )
        self.write_file(sheet[1:], "shop/decisiones/week 1.csv", "cp1252")
        self.assert_run_fails([shop, "--encoding", "cp1252"], '--encoding "week 1.csv=cp1252"')
        self.assert_run_succeeds(shop, "--encoding", "cp1252", "--encoding", "week 1.csv=cp1252")

    def test_workbook_in_the_decisions_directory_is_reported(self):
        self.write_file("PK", "shop/decisiones/week.xlsx")
        result = self.assert_run_succeeds(self.write_files(productos=STOCK + "A,30,0,3\n"))
        self.assertIn(
            "week.xlsx is not learned from, nor applied. In Excel choose", result.unwrapped_stdout
        )

    def test_sheet_date_format_is_inferred_across_sheets(self):
        shop = self.write_files(productos=STOCK + "A,30,0,3\n")
        header = "date;product;monthly_sales;stock;order_quantity\n"
        self.write_file(header + "05/10/2026;A;30,5;1;0\n" * 3, "shop/decisiones/b.csv")
        self.assertEqual(self.run_and_read_quantities(shop), {"A": "check"})
        self.write_file(header + "03/11/2026;A;30;1;9\n", "shop/decisiones/a.csv")
        self.assert_run_fails([shop], "--dates dmy")
        self.assertEqual(self.run_and_read_quantities(shop, "--dates", "mdy"), {"A": "check"})
        self.write_file(header + "13/01/2026;B;30;1;9\n", "shop/decisiones/c.csv")
        self.assertEqual(self.run_and_read_quantities(shop), {"A": "40"})
