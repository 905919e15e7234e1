"""Importing products and supplier terms."""

import cProfile
import unicodedata

from tests.support import ShopTestCase, get_date, read_shop

PUMP = "{},S1,2\n{},A1,1\n{},P1,1\n"


class VariantTests(ShopTestCase):
    def test_variants_are_named_and_matched_with_any_codes(self):
        header = "Handle,Title,Vendor,Option1 Value,Option2 Value,SKU,Variant Inventory Qty\n"
        for small, large in [("V1", "V2"), ("V1", "V1"), ("", ""), ("N/A", "N/A")]:
            stock = f"{header}s,Saw,Acme,S,Red,{small},40\ns,,,L,Red,{large},5\ns,,,,,,\n"
            for columns, saw in [("name", "Saw - "), ("item,Variant Title", "Saw,")]:
                template = f"{{}},{small},1,{saw}S / Red\n{{}},{large},2,{saw}L / Red\n"
                self.write_exports(stock, header=f"date,sku,qty,{columns}\n", template=template)
                self.assertEqual(self.run_shop(), {"Saw - L / Red": "85"})
                self.assertEqual(
                    [row["supplier"] for row in self.read_output_rows("semana.csv")], ["Acme"] * 2
                )

    def test_default_variant_name_is_dropped_unless_combined(self):
        stock = "Title,Option1 Value,Option2 Value,stock\nSaw,Regular,,5\nAxe,Regular,Red,0\n"
        template = "{},Saw - Regular,2\n{},Axe - Regular / Red,1\n"
        self.write_exports(stock, header="date,name,qty\n", template=template)
        self.assertEqual(self.run_shop(), {"Saw": "85", "Axe - Regular / Red": "45"})

    def test_variants_inherit_the_handle_status(self):
        stock = "Handle,Title,Option1 Value,SKU,stock,Status\ns,Saw,Default Title,S1,5,active\n"
        self.write_exports(stock + "p,Pump,S,A1,0,archived\np,,L,P1,0,\n", template=PUMP)
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_variants_inherit_tracking_unless_it_is_per_variant(self):
        for header, first, order in [
            ("Track stock", "N", {}),
            ("Track stock", "Y", {"Saw - L": "85"}),
            ("Variant Inventory Tracker", "shopify", {}),
        ]:
            stock = f"Handle,Title,Option1 Value,SKU,stock,{header}\na,Axe,,A1,40,Y\n"
            self.write_exports(f"{stock}s,Saw,S,S0,9,{first}\ns,,L,S1,5,\n")
            self.assertEqual(self.run_shop(), order)

    def test_ambiguous_sales_matter_only_above_a_fifth(self):
        stock = "Title,Option1 Value,SKU,stock\nSaw,S,V1,40\nSaw,L,V1,5\n"
        template, both = (
            "{},V1,Saw - S,1\n{},V1,Saw - L,2\n",
            {"Saw - S": "check", "Saw - L": "check"},
        )
        for age, units, order in [
            (5, 21, {"Saw - L": "85"}),
            (5, 22, both),
            (95, 99, {"Saw - L": "85"}),
        ]:
            extra_rows = f"{get_date(-age)},V1,Saw - XXL,{units}\n"
            self.write_exports(
                stock,
                header="date,sku,name,qty\n",
                template=template,
                extra_rows=extra_rows,
                days=max(28, age),
            )
            self.assertEqual(self.run_shop(), order, units)
            self.assertEqual("this product or another" in self.last_result.stdout, order == both)


class StockTests(ShopTestCase):
    def test_inactive_products_are_counted_and_never_ordered(self):
        for header, kept, dropped in [
            ("Status", "active", "Archived"),
            ("Estado", "Baja", "Descatalogado"),
            ("Status", "draft", "deleted"),
            ("Active", "", "no"),
            ("Activo", "VERDADERO", "FALSO"),
            ("Discontinued", "0", "1"),
            ("Track stock", "Y", "N"),
            ("Track Inventory", "True", ""),
            ("Activo", "VERDADERO", ""),
            ("Inventory tracker", "shopify", ""),
            ("Variant Inventory Tracker", "shopify", ""),
        ]:
            stock = f"code,product,stock,{header}\nS1,Saw,5,{kept}\nP1,Pump,0,{dropped}\n"
            self.write_exports(stock, template=PUMP)
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER, header)
            self.assertIn("Never ordered: 1 product inactive", self.last_result.stdout)

    def test_suppliers_file_can_deactivate_a_product(self):
        self.write_exports(self.STOCK + "P1,Pump,0\n", template=PUMP)
        self.write_file("code,active\nP1,no\nS1,sí\n", "datos/proveedores.csv")
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_available_column_is_preferred_unless_boolean(self):
        for available, expected in [("5", "85"), ("yes", "80"), ("1", "80")]:
            rows = "".join(f"S{k},Saw {k},10,{available}\n" for k in range(1, 12))
            self.write_exports("code,product,On hand,Available\n" + rows, template="{},S1,2\n")
            self.assertEqual(self.run_shop(), {"Saw 1": expected})

    def test_lots_are_summed(self):
        for rows in (
            ["2,L1,", "3,L2,"],
            [f"2,L1,{get_date(-90)}", f"3,L2,{get_date(-1)}"],  # the days that they came
            [
                f"9,L0,{get_date(-7)}",
                f"9,L1,{get_date(-7)}",
                f"2,L1,{get_date(0)}",
                f"3,L2,{get_date(0)}",
            ],  # two counts
        ):
            stock = "".join(f"S1,Saw,{row}\n" for row in rows)
            self.write_exports("code,product,stock,Lote,fecha\n" + stock)
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER, rows)

    def test_repeated_lot_is_summed(self):
        for received in (get_date(0), get_date(-40)):
            rows = (
                f"S1,Saw,2,L1,{received}\nS1,Saw,3,L1,{get_date(0)}\nA1,Axe,40,L2,{get_date(0)}\n"
            )
            self.write_exports("code,product,stock,lot,date\n" + rows)
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_zero_cost_and_negative_on_order_are_missing(self):
        for costs, amount in [("4.00,0.00", "340"), ("4,", "340"), ("4,3", "255"), ("0,0", "")]:
            self.write_exports(f"code,product,stock,Coste,Costo de compra\nS1,Saw,5,{costs}\n")
            self.assertEqual(self.run_and_read_order(self.shop_directory)["Saw"]["amount"], amount)
        self.write_exports("code,product,stock,En camino\nS1,Saw,5,0\nA1,Axe,40,-30\n")
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER | {"Axe": "check"})

    def test_metafield_is_not_mapped(self):
        for header in ("Units sold (product.metafields.a.b)", "Pack (product.metafields.c.d)"):
            self.write_exports(f"code,product,stock,{header}\nS1,Saw,5,900\nA1,Axe,40,700\n")
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_all_untracked_is_an_error(self):
        self.write_exports("REF,Nombre,Seguir el Inventario,En inventario\nS1,Saw,N,\nA1,Axe,N,\n")
        self.assert_run_fails(
            [self.shop_directory], "its stock is not tracked", "Turn on stock tracking"
        )

    def test_value_repeated_on_every_lot_counts_once(self):
        for open_orders, saws in [((4, 4), "81"), ((4, 6), "75")]:
            rows = "S1,Saw,2,L1,{}\nS1,Saw,3,L2,{}\n".format(*open_orders)
            self.write_exports("code,product,stock,lot,on_order\n" + rows)
            self.assertEqual(self.run_shop(), {"Saw": saws})

    def test_negative_stock_or_missing_supplier_is_checked(self):
        self.write_exports(self.STOCK + "P1,Pump,-9\n")
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER | {"Pump": "check"})
        for others, expected in [(8, "check"), (7, "45")]:
            stock = "code,stock,vendor\nS1,99,Acme\nP1,0,\n"
            self.write_exports(
                stock + "".join(f"X{k},1,Acme\n" for k in range(others)), template=PUMP
            )
            self.assertEqual(self.run_shop(), {"P1": expected})

    def test_name_only_row_is_a_product_only_if_sold(self):
        stock, template = "product,stock\nTOOLS,\nSAW,\nSaw,5\nPump,\n", "{},Saw,2\n{},Pump,1\n"
        self.write_exports(stock, header="date,product,qty\n", template=template)
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER | {"Pump": "check"})
        self.assertIn("skipped 2 rows: TOOLS", self.last_result.stdout)

    def test_multi_line_description_is_not_a_swallowed_row(self):
        for text in ("p{color:rgba(10,20,30,1);\nfill:rgba(4,5,6,1)}", "Sizes:\n1,2,3,4,5"):
            self.write_exports(f'code,Body,product,stock\nS1,"{text}",Saw,5\n')
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_created_at_is_not_the_stock_date(self):
        self.run_shop()
        self.assert_run_succeeds(
            self.write_file("name,stock,sales,lead time,Created at\nSaw,5,60,8,2023-03-01\n")
        )
        self.assertNotIn("2023", self.read_sheet_cell("Saw", "date"))

    def test_partial_order_quantity_column_is_not_a_decision(self):
        self.write_exports("code,product,stock,order quantity\nS1,Saw,5,100\nA1,Axe,40,\n")
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_optional_column_in_a_wrong_measure_is_reported(self):
        for header in (
            "min ($)",
            "Min stock (days)",
            "Mínimo (cajas)",
            "Cost (per case)",
            "Pack (€)",
        ):
            self.write_exports(f"code,product,stock,{header}\nS1,Saw,5,100\nA1,Axe,40,100\n")
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER, header)
            self.assertRegex(self.last_result.unwrapped_stdout, "must be. It is not used")
            self.assertNotIn("amount", self.last_result.stdout)


class SupplierTests(ShopTestCase):
    def run_with_terms(self, text):
        self.write_exports("code,product,stock,supplier\nS1,Saw,5,Acme\nA1,Axe,40,Acme\n")
        self.write_file(text, "datos/proveedores.csv")
        return self.run_shop()

    def test_other_suppliers_terms_are_not_used(self):
        self.assertEqual(
            self.run_with_terms("supplier,code,lead time,pack\nBolt,S1,2,100\n"), self.DEFAULT_ORDER
        )

    def test_supplier_minimum_order_is_not_min_stock(self):
        for header in ("min ($)", "Mínimo"):
            self.assertEqual(
                self.run_with_terms(f"supplier,{header}\nAcme,1500\n"), self.DEFAULT_ORDER
            )

    def test_misnamed_file_is_an_error(self):
        for name in (
            "proveedores.csv.csv",
            "opciones.txt.txt",
            "Ventas (1).csv",
            "proveedores.xlsx",
        ):
            path = self.write_file("code,lead time\nS1,20\n", f"datos/{name}")
            self.assert_run_fails([self.shop_directory], f"{name} is not read")
            path.unlink()
        self.write_file("PK", "datos/productos.xlsx")
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)


class IdentifierTests(ShopTestCase):
    def test_leading_apostrophe_is_stripped_from_a_code(self):
        for in_stock, in_sales in [("'30235", "30235"), ("30235", "'30235")]:
            self.write_exports(
                f"code,product,stock\n{in_stock},Saw,5\n", template=f"{{}},{in_sales},2\n"
            )
            self.assertEqual(
                (self.run_shop(), self.read_sheet_cell("Saw", "code")),
                (self.DEFAULT_ORDER, "30235"),
            )

    def test_placeholder_is_not_a_code(self):
        for code, others in [("N/A", 1), ("MISC", 20)]:
            stock = f"code,product,stock\n{code},Saw,5\n"
            stock += "".join(f"{code},Axe {k},40\n" for k in range(others))
            template = f"{{}},{code},Saw,2\n{{}},{code},Gone,1\n"
            self.write_exports(stock, header="date,code,product,qty\n", template=template)
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_matching_is_linear_in_rows_sharing_a_code(self):
        calls = []
        for count in (100, 400):
            stock = "".join(f"MISC,P{k},9\n" for k in range(count))
            template = "".join(f"{{}},MISC,P{k},2\n{{}},MISC,Gone {k},1\n" for k in range(count))
            when = {"header": "date,code,product,qty\n", "template": template, "days": 7}
            self.write_exports("code,product,stock\n" + stock, **when)
            with cProfile.Profile() as profile:
                read_shop(self.shop_directory)
            calls.append(sum(entry.callcount for entry in profile.getstats()))
        self.assertLess(calls[1], 4.2 * calls[0])

    def test_matching_is_linear_in_locations(self):
        calls = []
        for count in (20, 80):
            pairs = [f"P{k},Store {store}" for k in range(5) for store in range(count)]
            template = "".join(f"{{}},{pair},2\n" for pair in pairs)
            stock = "code,store,stock\n" + "".join(f"{pair},9\n" for pair in pairs)
            self.write_exports(stock, header="date,code,store,qty\n", template=template, days=7)
            with cProfile.Profile() as profile:
                read_shop(self.shop_directory)
            calls.append(sum(entry.callcount for entry in profile.getstats()))
        self.assertLess(calls[1], 4.2 * calls[0])

    def test_low_match_rate_hint_works(self):
        self.write_exports(self.STOCK.replace("code", "ITEM_KEY"))
        headers = "ITEM_KEY, product, stock", "date, code, quantity"
        self.assert_run_fails([self.shop_directory], *headers, '--column "code=HEADER"')
        self.assertEqual(self.run_shop("--column", "code=ITEM_KEY"), self.DEFAULT_ORDER)

    def test_missing_quantity_hint_works(self):
        self.write_exports(header="date,code\n", template="{},S1\n" * 2)
        self.assert_run_fails(
            [self.shop_directory], "If each line is one unit, add a column headed quantity"
        )
        self.write_exports(header="date,code,quantity\n", template="{},S1,1\n" * 2)
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_unicode_spaces_and_accents_are_normalized(self):
        for other in (
            "Añil\xa0azul",
            unicodedata.normalize("NFD", "Añil azul"),
            "\x1b[32mAñil azul\0",
        ):
            path = self.write_file(
                f"product,sales,stock,lead time\nAñil azul,30,0,3\n{other},30,9,3\n"
            )
            self.assertEqual(self.run_and_read_quantities(path), {"Añil azul": "check"})

    def test_no_control_character_reaches_a_file(self):
        control_characters = "\x1b[2J\x9b\x07\u202e"
        self.write_exports(
            f"code,product,stock,vendor\nS1,Saw{control_characters},5,A{control_characters}\n"
        )
        arguments = self.write_file(
            f"who,x,y\n{control_characters},1,a{control_characters}\nB,2,b\n"
        )
        for argv in ([self.shop_directory], [arguments, "--target", "y"]):
            self.assert_run_succeeds(*argv)
            self.assertNotRegex(
                b"".join(self.snapshot_outputs().values()).decode(), "[\x1b\x9b\x07\u202e]"
            )


class TermTests(ShopTestCase):
    def test_text_pack_column_is_ignored_but_one_text_cell_is_checked(self):
        for first, others, order in [("box", "box", "85"), ("box", 5, "check")]:
            rest = "".join(f"X{k},Item {k},9,{others}\n" for k in range(30))
            self.write_exports(
                f"code,product,stock,pack\nS1,Saw,5,{first}\nA1,Axe,40,{others}\n{rest}"
            )
            self.assertEqual(self.run_shop(), {"Saw": order})

    def test_terms_with_an_ambiguous_name_are_not_used(self):
        self.write_exports(
            "product,stock\nSaw,5\n", header="date,product,qty\n", template="{},Saw,2\n"
        )
        self.write_file("code,product,lead time\n1,Saw,30\n2,Saw,60\n", "datos/proveedores.csv")
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)
