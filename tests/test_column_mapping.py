"""Mapping headers to fields: aliases, units, periods and error hints."""

import re
import shlex

from tests.support import STOCK, CliTestCase

# Written out here, so that losing a spelling from the module is noticed.
SPELLINGS = {
    "product": "producto, productos, artículo, descripción, nombre, nombre producto, name, item, "
    "item name, product name, title, desc_prod, description, product title, "
    "producto y descripción, NOMBRE_ARTICULO, DESCRIPC, Variante del producto",
    "monthly_sales": "ventas, ventas mes, ventas mensuales, promedio vta mes, vta, sales, "
    "sales 1 month, Sales (units)",
    "stock": "existencia, existencias, inventario, inv, stock actual, on hand, quantity on hand, "
    "cantidad a la mano, in stock, stock quantity, On hand (current), In stock [shop], "
    "En inventario [shop], udsStock, cantidad, current_stock, SActual, End Inventory, Quantity, "
    "Current Quantity La Caja, Available (not editable), Cantidad Actual, "
    "Suma de EXISTENCIA, Inventory quantity",
    "supplier_lead_time": "lead time, lead time (days), días proveedor, días de entrega, "
    "tiempo de entrega (días), plazo de entrega, lead time in days, diasLeadtime",
    "on_order": "en camino, en tránsito, incoming, in transit qty, units on order, "
    "Incoming (not editable), por recibir, pendiente de recibir",
    "reorder": "reponer, reabastecer, reorder flag",
    "order_quantity": "order quantity, cantidad pedida",
    "code": "sku, código, clave, ref, cod, cve_prod, internal reference, stock code, lineitem sku, "
    "barcode, código de barras, CodProducto, Product variant SKU at time of sale, "
    "CLAVE_ARTICULO, PROD_ID",
    "location": "store, warehouse, tienda, almacén, sucursal, local, descripción local",
    "date": "fecha, sale date, emisión, invoice date, fecha factura",
    "supplier": "vendor, proveedor, Default Vendor Name",
    "unit_cost": "cost, costo, coste, costo de compra, precio costo, Default Unit Cost, "
    "Precio coste",
    "pack": "pack size, empaque, múltiplo, unidades por caja, Pack Quantity, packaging, Uds/caja",
    "min_stock": "min, mínimo, stock mínimo, inv. mínimo, low stock, existencias bajas, "
    "reorder level, Minimum Stock, Stock Alert Count Soho, StockSeguridad, "
    "Cantidad de bajo inventario",
}
ROWS = "A,30,1,3,2,,,c,N,2026-09-30,Ace,2,6,20\nB,9,9,3,0,0,,d,,,,,,\nC,9,1,3,0,,4,e,,,,,,\n"


class ColumnMappingTests(CliTestCase):
    def test_every_product_header_alias(self):
        for role, spellings in SPELLINGS.items():
            for spelling in spellings.split(", "):
                header = ",".join(spelling.upper() if r == role else r for r in SPELLINGS)
                self.assert_run_succeeds(self.write_file(f"{header}\n{ROWS}"), "--epochs", 1)
                self.assertEqual(
                    self.snapshot_outputs()["semana.csv"].decode().split()[1:],
                    ["2026-09-30,A,reorder,1,2,30,3,3,20,48,,c,N,Ace,6,2,96,48"],
                    spelling,
                )

    def test_every_quantity_header_alias(self):
        self.write_file("name,stock,lead time\nA,0,3\n", "shop/productos.csv")
        spellings = "quantity, qty, cantidad, unidades, lineitem quantity, items sold, udsVenta"
        spellings += ", OrderQuantity, Cantidad del producto, Cant. pedida, Product Quantity"
        for spelling in [*spellings.split(", "), "venta (pza)", "Net items sold", "Units"]:
            shop = self.write_file(f"name,{spelling}\nA,60\n", "shop/ventas.csv").parent
            self.assertEqual(
                self.run_and_read_quantities(shop, "--sales-days", 60), {"A": "40"}, spelling
            )
        for spelling in ["items sold", "units sold", "unidades vendidas", "salidas"]:
            path = self.write_file(f"name,{spelling},stock,lead time\nA,60,0,3\n")
            self.assert_run_fails([path], spelling, "--sales-days")
            self.assertEqual(
                self.run_and_read_quantities(path, "--sales-days", 60), {"A": "40"}, spelling
            )

    def test_best_ranked_non_empty_column_is_mapped(self):
        for header, cells in [
            ("descripción,nombre,stock", "Long,A,0"),
            ("name,description,stock", "A,Long,0"),
            ("name,cantidad,existencias", "A,99,0"),
            ("name,stock,inventario", "A,,0"),
            ("name,Stock (max),inventario", "A,99,0"),
            ("name,In stock?,on hand", "A,1,0"),
            ("sku,barcode,stock", "A,750,0"),
        ]:
            path = self.write_file(f"{header},sales,lead time\n{cells},30,3\n")
            self.assertEqual(self.run_and_read_quantities(path), {"A": "40"}, header)

    def test_header_period_is_converted_and_reported(self):
        for role, header, cell in [
            ("monthly_sales", "ventas anuales", 365),
            ("monthly_sales", "Weekly sales", 7),
            ("monthly_sales", "Sales (last 90 days)", 90),
            ("monthly_sales", "sales_3_month", 90),
            ("supplier_lead_time", "lead time (weeks)", 3),
            ("supplier_lead_time", "Semanas de entrega", 3),
            ("supplier_lead_time", "Lead time (business days)", 15),
        ]:
            row = f"A,{cell},0,21" if role == "monthly_sales" else f"A,30,0,{cell}"
            path = self.write_file(STOCK.replace(role, header) + row)
            for options in ([], ["--column", f"{role}={header}"], ["--lead-time", 1]):
                self.assertEqual(self.run_and_read_quantities(path, *options), {"A": "58"}, header)
                self.assertIn("is converted", self.last_result.stdout)

    def test_sales_days_does_not_rescale_a_monthly_column(self):
        week = self.write_file("name,ventas,stock,lead time\nB,90,0,3\n", "week.csv")
        order = self.run_and_read_quantities(
            self.write_file(STOCK + "A,30,0,3\n"), "--decide", week, "--sales-days", 90
        )
        self.assertEqual(order, {"A": "40", "B": "40"})

    def test_header_period_overrides_sales_days(self):
        order = self.run_and_read_quantities(
            self.write_file(STOCK + "A,30,0,3\n"), "--sales-days", 90
        )
        self.assertEqual(order, {"A": "40"})
        self.assertIn("--sales-days is not used", self.last_result.stdout)

    def test_wrong_measure_is_never_mapped_or_suggested(self):
        for role, header in [
            ("monthly_sales", "sales ($)"),
            ("monthly_sales", "Sales Price"),
            ("monthly_sales", "Net sales"),
            ("monthly_sales", "Ventas (docenas)"),
            ("stock", "Stock value"),
            ("stock", "In stock?"),
            ("stock", "Stock (cajas)"),
            ("stock", "Stock (days)"),
        ]:
            path = self.write_file(STOCK.replace(role, header) + "A,30,5,3\n")
            self.assertNotRegex(self.assert_run_fails([path]).stderr, r'--column "?\w+=(?!HEADER)')
            self.assert_run_fails([path, "--column", f"{role}={header}"], "not in units")

    def test_suggested_column_option_works(self):
        for header in ["Stock total", "Stock & co's `all`!", 'Stock "real"; @today\\']:
            quoted = header.replace('"', '""')
            path = self.write_file(f'Nombre,Vta,"{quoted}"\nClavo,30,5\n')
            result = self.assert_run_fails([path], "Nombre, Vta, Stock", "--lead-time 14")
            hint = re.search(r'--column "stock=HEADER"', result.stderr)[0]
            hint = hint.replace("HEADER", re.sub(r"\W", " ", header))
            order = self.run_and_read_quantities(path, *shlex.split(hint), "--lead-time", 14)
            self.assertEqual(order, {"Clavo": "46"})
        self.assert_run_fails(
            [self.write_file(STOCK + "A,1,1,1"), "--column", "on_order=typo"], '"typo"'
        )

    def test_invalid_or_ambiguous_optional_column_is_ignored(self):
        for header, cells in [
            ("cost", "ask us"),
            ("cost", "1.200"),
            ("cost,costo", "1,2"),
            ("sku,código", "a,b"),
            ("sku", "7.50123E+12"),
            ("date", "last week"),
            ("date", "01/02/2026"),
            ("order quantity", "lots"),
        ]:
            path = self.write_file(STOCK.replace("\n", f",{header}\nA,30,0,3,{cells}\n"))
            self.assertEqual(self.run_and_read_quantities(path), {"A": "40"}, header)
            self.assertIn("ignored", self.last_result.stdout)
