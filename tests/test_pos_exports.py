"""Exports with real point-of-sale header rows. Every data row is invented."""

import csv
import io
import tomllib
from pathlib import Path

from tests.support import ShopTestCase

HEADERS = tomllib.loads(Path(__file__).with_name("pos_headers.toml").read_text("utf-8"))
HEADERS |= {  # no real Odoo export has been seen: these are labels from its source
    "odoo-products": "Name,Internal Reference,Cost,Track Inventory,Quantity On Hand,"
    "Forecasted Quantity,Incoming",
    "odoo-lines": "Order Date,Order Status,Product Variant,Qty Ordered",
    "odoo-orders": "Order Reference,Order Date,Status,Order Lines/Product,Order Lines/Quantity",
    "odoo-lines-spanish": "Fecha de la orden,Estado de la orden,Variante del producto,Cant. pedida",
}


def build_export(name, columns, *rows):
    """A real header row, and rows that fill in these of its columns."""
    [header], text = csv.reader([HEADERS[name]]), io.StringIO()
    cells = [dict(zip(columns.split("|"), row.split("|"), strict=True)) for row in rows]
    csv.DictWriter(text, header, lineterminator="\n").writerows(cells)
    return HEADERS[name] + "\n", text.getvalue()


SHOPIFY_ORDERS = build_export(
    "shopify-orders",
    "Name|Financial Status|Created at|Lineitem quantity|Lineitem name|Lineitem sku|Cancelled at"
    "|Location",
    "#{}|paid|{} 10:00:00 -0500|1|Old|X1||LOCATION",
    "#{}||{} 10:00:00 -0500|1|Saw - L|S1||",
    "#w{}|partially_refunded|{} 10:30:00 -0500|1|Saw - L|S1||",
    "#x{}|paid|{} 11:00:00 -0500|2|Saw - L|S1|{} 12:00:00 -0500|",
    "#y{}|voided|{} 11:00:00 -0500|2|Saw - L|S1||LOCATION",
    "#z{}|paid|{} 11:00:00 -0500|2|Saw - L|S1||Mall",
)
SHOPIFY_WEB_ORDERS = SHOPIFY_ORDERS[0], SHOPIFY_ORDERS[1].replace("#z{},,paid", "#z{},,refunded")
LOYVERSE_RECEIPTS = build_export(
    "loyverse-receipts",
    "Date|Receipt number|Receipt type|SKU|Item|Variant|Quantity|Store|Status|Gross sales",
    "{} 23:50|1-{}|Sale|10001|Saw|L|4.000|STORE|Closed|9.00",
    "{} 13:00|2-{}|Refund|10001|Saw|L|-1.000|STORE|Closed|9.00",
    "{} 12:30|3-{}|Refund|10001|Saw|L|1.000|STORE|Closed|9.00",
    "{} 12:00|4-{}|Sale|10001|Saw|L|2.000|STORE|Cancelled|9.00",
    "{} 11:00|5-{}|Sale|10001|Saw|L|2.000|OTHER|Closed|9.00",
    "{} 10:00|6-{}|Sale|10003|Fee|B|1.000|STORE|Closed|9.00",
)
SQUARE_DETAILS = build_export(
    "square-details",
    "Date|Item|Qty|Price Point Name|Gross Sales|Transaction ID|Event Type|Location|Unit|Count",
    "{}|Saw|3.0|Regular|$27.00|a{}|Payment|STORE|ea|3",
    "{}|Saw|-1.0|Regular|-$9.00|b{}|Refund|STORE|ea|-1",
    "{}|Old|1.0|Regular|$9.00|c{}|Payment|STORE|ea|1",
    "{}|Saw|7.0|Regular|$63.00|d{}|Payment|OTHER|ea|7",
)
ODOO_PRODUCTS = build_export(
    "odoo-products",
    HEADERS["odoo-products"].replace(",", "|"),
    "Saw|S1|4|True|1|5|4",
    "Fee|F1|1||0|0|0",
)
WOOCOMMERCE_PRODUCTS = build_export(
    "woocommerce-products",
    "ID|Type|SKU|Name|Published|In stock?|Stock",
    "7|simple|A1|Axe|1|1|40",
    "8|variable|S|Saw|1|1|",
    "9|variation|S1|Saw - L|1|1|5",
)
# For each: the stock, the sales, the one line of the order, and any options that it takes.
EXPORTS = {
    "Shopify inventory": (
        build_export(
            "shopify-inventory",
            "Handle|Title|Option1 Value|SKU|Location|Incoming (not editable)"
            "|Available (not editable)|On hand (current)",
            "saw|Saw|L|S1|LOCATION|0|5|12",
            "saw|Saw|L|S1|Depot|not stocked|not stocked|not stocked",
            "old|Old|Default Title|X1|LOCATION|0|99|99",
        ),
        SHOPIFY_ORDERS,
        {"product": "Saw - L", "stock": "5", "location": "LOCATION"},
    ),
    "Shopify inventory, older": (
        build_export(
            "shopify-inventory-older",
            "Handle|Title|Option1 Value|SKU|Location|Incoming|Committed|Available|On hand",
            "saw|Saw|L|S1|LOCATION|2|9|3|12",
        ),
        SHOPIFY_ORDERS,
        {"stock": "3", "on_order": "2"},
    ),
    "Shopify inventory, available only": (
        build_export(
            "shopify-available", "Handle|Title|Option1 Value|SKU|LOCATION", "saw|Saw|L|S1|5"
        ),
        SHOPIFY_ORDERS,
        {"product": "Saw - L"},
        "--column=stock=LOCATION",
    ),
    "Shopify products": (
        build_export(
            "shopify-products",
            "Handle|Title|Body (HTML)|Vendor|Type|Option1 Value|Variant SKU"
            "|Variant Inventory Tracker|Variant Inventory Qty|Image Src|Cost per item|Status",
            "saw|Saw|<p>a,\nb</p>|Acme|Deleted|S|S0|shopify|50|a.jpg|4.00|active",
            "saw|||||L|S1|shopify|5||4.00|",
            "saw|||||||||b.jpg||",
            "old|Old||Acme|Tools|Default Title|X1|shopify|0||4.00|archived",
        ),
        SHOPIFY_WEB_ORDERS,
        {"product": "Saw - L", "supplier": "Acme", "amount": "340"},
    ),
    "Shopify products, newer template": (
        build_export(
            "shopify-template",
            "Title|URL handle|Vendor|Status|SKU|Option1 value|Cost per item|Inventory tracker"
            "|Inventory quantity",
            "Saw|saw|Acme|active|S0|S|4.00|shopify|50",
            "|saw|||S1|L|4.00|shopify|5",
            "Old|old|Acme|active|X1||4.00||0",
        ),
        SHOPIFY_WEB_ORDERS,
        {"product": "Saw - L", "supplier": "Acme", "amount": "340"},
    ),
    "Loyverse": (
        build_export(
            "loyverse-items",
            "Handle|SKU|Name|Option 1 value|Cost|Track stock|Supplier|Purchase cost"
            "|Available for sale [STORE]|In stock [STORE]",
            "saw|10001|Saw|L|4.00|Y|Acme|0.00|Y|5.000",
            "fee|10002|Fee|A|1.00|N|Acme|0.50|Y|",
            "fee|10003||B|1.00|||0.50|Y|",
        ),
        LOYVERSE_RECEIPTS,
        {"product": "Saw - L", "amount": "340"},
    ),
    "Loyverse in Spanish": (
        build_export(
            "loyverse-items-spanish",
            "Handle|REF|Nombre|Coste|Seguir el Inventario|Proveedor|Costo de compra"
            "|En inventario [STORE]|Existencias bajas [STORE]",
            "saw|10001|Sierra|4.00|Y|Ace|3.00|5.000|2.000",
        ),
        LOYVERSE_RECEIPTS,
        {"product": "Sierra", "amount": "255"},
    ),
    "Square": (
        build_export(
            "square-library",
            "Item Name|Variation Name|Archived|Default Unit Cost|Default Vendor Name"
            "|Current Quantity STORE|Stock Alert Count STORE",
            "Saw|Regular|N|4.00|Acme|5|2",
            "Old|Regular|Y|4.00|Acme|0|",
        ),
        SQUARE_DETAILS,
        {"product": "Saw", "supplier": "Acme", "amount": "340"},
    ),
    "Square, two locations": (
        build_export(
            "square-library-two",
            "Item Name|Variation Name|Current Quantity STORE|Current Quantity OTHER",
            "Saw|Regular|5|900",
        ),
        SQUARE_DETAILS,
        {"product": "Saw"},
        "--column=stock=Current Quantity STORE",
    ),
    "WooCommerce, by variation": (
        WOOCOMMERCE_PRODUCTS,
        build_export(
            "woocommerce-by-variation",
            "Product / Variation title|SKU|Items sold|Status|Stock",
            "Saw - L|S1|2|In stock|5",
        ),
        {"product": "Saw - L"},
        "--sales-days=28",
    ),
    "Vend": (
        build_export(
            "vend-products",
            "handle|sku|name|variant_option_one_value|supply_price|supplier_name|active"
            "|track_inventory|inventory_STORE",
            "s|S1|Saw|L|4|Acme|1|1|5",
            "s|S0|Saw|S|3|Acme|1|1|40",
        ),
        ("date,sku,quantity,outlet\n", "{},S1,2,STORE\n{},S1,9,OTHER\n"),
        {"product": "Saw - L", "supplier": "Acme", "amount": "340"},
        "--column=stock=inventory_STORE",
    ),
    "Lightspeed": (
        build_export(
            "lightspeed-items",
            "System ID|Custom SKU|Item|Qty.|Price|Default Cost|Vendor",
            "210001|S1|Saw|5|$9.00|4.00|Acme",
            "210002||Delivery|'-|$5.00|0.00|",
        ),
        ("date,item,qty\n", "{},Saw,2\n{},Delivery,1\n"),
        {"product": "Saw", "code": "S1", "supplier": "Acme", "amount": "340"},
    ),
    "Zoho": (
        build_export(
            "zoho-items",
            "Item Name|Status|SKU|Purchase Price|Preferred Vendor|Opening Stock|Stock On Hand",
            "Saw|Active|S1|USD 4.00|Acme|900|5.0",
            "Old|Inactive|X1|USD 4.00|Acme|9|0.0",
        ),
        ("date,sku,quantity\n", "{},S1,2\n{},X1,1\n"),
        {"product": "Saw", "supplier": "Acme", "amount": "340"},
    ),
    "Odoo": (
        ODOO_PRODUCTS,
        build_export(
            "odoo-lines",
            HEADERS["odoo-lines"].replace(",", "|"),
            "{} 10:00:00|Sales Order|[S1] Saw (L)|2.00",
            "{} 11:00:00|Quotation|[S1] Saw (L)|2.00",
            "{} 11:00:00|Sales Order|[F1] Fee|1.00",
        ),
        {"product": "Saw", "stock": "5", "on_order": "0"},
    ),
    "Odoo, by order": (
        ODOO_PRODUCTS,
        build_export(
            "odoo-orders",
            HEADERS["odoo-orders"].replace(",", "|"),
            "S{}|{} 10:00:00|Sales Order|[F1] Fee|1.00",
            "|||[S1] Saw|2.00",
        ),
        {"product": "Saw"},
    ),
    "Odoo in Spanish": (
        ODOO_PRODUCTS,
        build_export(
            "odoo-lines-spanish",
            HEADERS["odoo-lines-spanish"].replace(",", "|"),
            "{} 10:00:00|Orden de venta|[S1] Saw|2.00",
            "{} 11:00:00|Cotización|[S1] Saw|2.00",
        ),
        {"product": "Saw"},
    ),
}


class PosExportTests(ShopTestCase):
    def test_each_export_gives_the_expected_order(self):
        for export_name, (stock, (header, lines), expected, *options) in EXPORTS.items():
            with self.subTest(export_name):
                self.write_exports("".join(stock), header=header, template=lines)
                [line] = self.run_and_read_order(self.shop_directory, *options).values()
                self.assertEqual(line, line | expected | {"order_quantity": "85"})

    def test_missing_required_option_is_named(self):
        for export_name, (stock, (header, lines), _, *options) in EXPORTS.items():
            for option in options:
                with self.subTest(export_name):
                    self.write_exports("".join(stock), header=header, template=lines)
                    self.assert_run_fails([self.shop_directory], option.partition("=")[0])

    def test_woocommerce_product_report_leaves_variants_to_check(self):
        rows = "Axe|A1|30|N/A|40", "Saw|S|60|N/A|N/A"
        sales = build_export(
            "woocommerce-by-product", "Product title|SKU|Items sold|Status|Stock", *rows
        )
        self.write_exports("".join(WOOCOMMERCE_PRODUCTS), "".join(sales))
        self.assertEqual(self.run_shop("--sales-days", 30), {"Saw": "check"})

    def test_square_summary_uses_units_rather_than_items(self):
        stock = "Item Name,Variation Name,Current Quantity Shop\nSaw,S,40\nSaw,L,5\n"
        self.write_exports(
            stock, "Item Name,Item Variation,Items Sold,Units Sold\nSaw,S,3,30\nSaw,L,6,60\n"
        )
        self.assertEqual(self.run_shop("--sales-days", 30), {"Saw - L": "85"})

    def test_stock_export_alone_lists_its_missing_columns(self):
        for stock, *_ in EXPORTS.values():
            path = self.write_file("".join(stock))
            result = self.assert_run_fails(
                [path], "ventas.csv", "--lead-time 14", "proveedores.csv"
            )
            self.assertNotRegex(result.stderr, r'--column "?\w+=(?!HEADER)')
