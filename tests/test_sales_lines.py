"""Which lines of a sales export are demand, and for which product."""

import random

from tests.sales import HEADER, PRODUCTS, SalesTestCase, build_daily_lines
from tests.support import ShopTestCase, get_date

STATUS = "date,code,quantity,{}\n"


class SalesLineTests(ShopTestCase):
    def run_with_statuses(self, header, usual, *extra_rows):
        lines = "".join(f"{get_date(-2)},A1,{units},{word}\n" for units, word in extra_rows)
        template = f"{{}},S1,2,{usual}\n{{}},A1,1,{usual}\n"
        self.write_exports(header=STATUS.format(header), template=template, extra_rows=lines)
        return self.run_shop(), self.read_sheet_cell("Axe", "monthly_sales")

    def test_cancelled_lines_are_excluded_and_counted(self):
        for header, usual, words in [
            ("Status", "Closed", ["Cancelled", "canceled", "VOID", "Deleted", "Quotation Sent"]),
            ("Financial Status", "paid", ["voided", "refunded"]),
            ("Order status", "wc-completed", ["wc-cancelled", "wc-failed"]),
            ("Estado", "Pagado", ["Anulada", "Cancelado", "Presupuesto", "Reembolsado"]),
            ("Cancelled at", "NULL", ["2026-09-29"]),
            ("Cancelled at", "", ["2026-09-29 10:00"]),
            ("Anulado", "No", ["Sí", "1"]),
        ]:
            for word in words:
                self.assertEqual(
                    self.run_with_statuses(header, usual, (2, word), (1, word))[1], "30", word
                )
                self.assertIn("+ 2 cancelled +", self.last_result.stdout)

    def test_other_statuses_and_majority_cancelado_are_sales(self):
        for word in ("partially_refunded", "Shipped", "No cancelado", "CANCELADO"):
            self.assertEqual(
                self.run_with_statuses("Estado", word, (1, "Anulado")),
                (self.DEFAULT_ORDER, "30"),
                word,
            )

    def test_minority_cancelado_is_cancelled(self):
        self.assertEqual(
            self.run_with_statuses("Estado", "Pagado", *[(1, "Cancelado")] * 50)[1], "30"
        )

    def test_return_by_type_or_sign_reverses_its_sale(self):
        for back in [
            (2, "Refund"),
            (-2, "Refund"),
            (2, "Devolución de venta"),
            (-2, ""),
            (-2, "Returned"),
        ]:
            self.assertEqual(
                self.run_with_statuses("Receipt type", "Sale", (2, "Sale"), back)[1], "30", back
            )

    def test_return_is_subtracted_from_its_sale_day(self):
        for extra_rows in (
            f"{get_date(-20)},S1,60\n{get_date(-2)},S1,-60\n",
            f"{get_date(-2)},S1,-60\n",
        ):
            self.write_exports(extra_rows=extra_rows)
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_receipt_lines_inherit_date_location_and_status(self):
        for later in ("#{}", ""):
            template = f"#{{}},paid,{{}},Here,Saw,2\n{later},,,,Axe,1\n"
            extra_rows = "".join(
                f"#{k},{status},{get_date(-1)},{store},Saw,1\n{later.format(k)},,,,Axe,2\n"
                for k, (status, store) in enumerate([("voided", "Here"), ("paid", "There")])
            )
            header = "Name,Financial Status,Created at,Location,Lineitem name,Lineitem quantity\n"
            stock = "product,stock,store\nSaw,5,Here\nAxe,40,Here\n"
            self.write_exports(
                stock, header=header, template=template, extra_rows=extra_rows, days=150
            )
            self.assertEqual(
                (self.run_shop(), self.read_sheet_cell("Axe", "monthly_sales")),
                (self.DEFAULT_ORDER, "30"),
            )

    def test_other_locations_are_excluded_and_blank_ones_count(self):
        for stock in (
            "code,product,stock,Tienda\nS1,Saw,5,La Caja\n",
            "code,product,In stock [La Caja]\nS1,Saw,5\n",
            "code,product,Current Quantity La Caja\nS1,Saw,5\n",
        ):
            for name in ("La Caja", "Acme (La Caja)", "Acme [La Caja]"):
                template = f"{{}},S1,1,{name.upper()}\n{{}},S1,1,\n{{}},S1,9,Acme (Mall)\n"
                self.write_exports(
                    stock.replace("La Caja", name), header=STATUS.format("Store"), template=template
                )
                self.assertEqual(self.run_shop(), self.DEFAULT_ORDER, name)
                self.assertIn("+ 28 other location +", self.last_result.stdout)
            self.write_exports(stock, header=STATUS.format("Store"), template=template)
            self.assert_run_fails(
                [self.shop_directory], "stock in La Caja", "sales in ACME [LA CAJA], Acme (Mall)"
            )

    def test_blank_location_with_two_stores(self):
        header, template = STATUS.format("Tienda"), "{},S1,2,Centro\n{},S1,1,Sur\n"
        stock = "code,product,stock,Almacén\nS1,Saw,5,Centro\nS1,Saw,40,Sur\n"
        self.write_exports(
            stock, header=header, template=template, extra_rows=f"{get_date(-3)},S1,1,\n"
        )
        self.assertEqual(
            (self.run_shop(), len(self.read_output_rows("pedido.csv"))), (self.DEFAULT_ORDER, 1)
        )
        self.write_exports(stock, header=header, template=template + "{},S1,1,\n")
        self.assertEqual(
            (self.run_shop("--locations", "separate"), len(self.read_output_rows("pedido.csv"))),
            ({"Saw": "check"}, 2),
        )
        self.write_exports(stock.replace("40", "not stocked"), header=header, template="{},S1,2,\n")
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)
        self.write_exports(stock, header=header, template=template.replace("Centro", "Centro 1"))
        self.assert_run_fails([self.shop_directory], "stock in Centro,", "sales in Centro 1,")

    def test_bare_type_column_marks_only_returns(self):
        for header in ("Type", "Tipo"):
            for word in ("Borrador", "Draft", "Cancelado"):
                self.assertEqual(self.run_with_statuses(header, word), (self.DEFAULT_ORDER, "30"))
            self.assertEqual(
                self.run_with_statuses(header, "Venta", (2, ""), (2, "Devolución"))[1], "30"
            )
        self.run_with_statuses("Tipo", "Venta", (90, "Presupuesto"))
        self.run_shop("--column", "status=Tipo")
        self.assertEqual(self.read_sheet_cell("Axe", "monthly_sales"), "30")

    def test_stock_movements_are_an_error(self):
        self.write_exports(
            template="{},S1,-2\n{},A1,0\n{},A1,0\n",
            extra_rows=self.build_sales_lines("{},S1,60\n", days=27),
        )
        self.assert_run_fails(
            [self.shop_directory], "more negative lines than positive", "stock movements"
        )

    def test_kit_sales_count_for_its_components(self):
        stock = "SKU,Name,SKU of included item,Quantity of included item,In stock\n"
        stock += "S1,Saw,,,5\nA1,Axe,,,0\nK1,Kit,S1,2,\n,,K2,1,\nK2,Pair,A1,3,\n"
        self.write_exports(stock, template="{},K1,1\n{},A1,1\n")
        self.assertEqual(self.run_shop(), {"Saw": "85", "Axe": "180"})

    def test_self_containing_kit_is_never_ordered(self):
        stock = "SKU,Name,SKU of included item,In stock\nS1,Saw,,5\nK1,Kit,K1,\n"
        self.write_exports(stock, template="{},S1,2\n{},K1,1\n")
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_units_column_is_preferred_to_a_money_column(self):
        for units, other in [("Units", "Sales"), ("Piezas", "Ventas"), ("Stock Qty", "Qty")]:
            self.write_exports(header=f"date,code,{other},{units}\n", template="{},S1,31,2\n")
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)
            actual = (
                f'ventas.csv: reads code, date, quantity from "{units}"; does not use {other}\n'
            )
            self.assertIn(actual, self.last_result.stdout)
        self.write_exports(header="date,code,Sales\n", template="{},S1,31.50\n")
        self.assert_run_fails([self.shop_directory], '"Sales" looks like money')

    def test_point_prices_make_thousands_ambiguous(self):
        self.write_exports(header="date;code;quantity;price\n", template="{};S1;2.000;12.50\n")
        self.assert_run_fails([self.shop_directory], '"2.000" may be a decimal or thousands')
        self.assertEqual(self.run_shop("--decimal", "ventas.csv=point"), self.DEFAULT_ORDER)

    def test_all_zero_own_sales_are_replaced(self):
        self.write_exports("code,product,stock,Sales\nS1,Saw,5,0\nA1,Axe,40,0\n")
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)


class SalesMatchingTests(SalesTestCase):
    def test_matching_ignores_case_spaces_and_leading_zeros(self):
        rng = random.Random(3)
        spellings = [str, str.upper, str.lower, " {} ".format, lambda code: code.lstrip("0")]
        for _ in range(30):
            numbers = rng.sample(range(1, 999), 8)
            codes = [rng.choice(["{:05}", "aB-{}", "{}"]).format(number) for number in numbers]
            column = rng.choice(["code", "product"])
            products = f"{column},stock,lead time\n" + "".join(f"{code},0,3\n" for code in codes)
            sales = "".join(
                build_daily_lines(rng.choice(spellings)(code), k) for k, code in enumerate(codes)
            )
            actual = self.run_and_read_sales(f"date,{column},qty\n{sales}", products=products)
            self.assertEqual(actual, {code: str(30 * k) for k, code in enumerate(codes)})

    def test_exact_match_separates_similar_codes(self):
        products = "code,stock,lead time\n07,0,3\n7,0,3\nab,0,3\nAB,0,3\n"
        sales = (
            HEADER
            + build_daily_lines("07", 1)
            + build_daily_lines("7", 2)
            + build_daily_lines("AB", 3)
        )
        actual = self.run_and_read_sales(sales, products=products)
        self.assertEqual(actual, {"07": "30", "7": "60", "ab": "0", "AB": "90"})

    def test_name_matches_without_a_code_unless_shared(self):
        sales = "date,name,qty\n" + build_daily_lines("NAIL") + build_daily_lines("Glue", 1)
        actual = self.run_and_read_sales(sales, products=PRODUCTS + "C,Glue,0,3\n")
        self.assertEqual(actual, {"A": "90", "B": "", "C": ""})

    def test_location_is_matched_only_with_several(self):
        sales = (
            "date,code,store,qty\n"
            + build_daily_lines("A,north", 1)
            + build_daily_lines("A,South", 2)
        )
        products = "code,store,stock,lead time\nA,North,0,3\n"
        self.assertEqual(self.run_and_read_sales(sales, products=products), {"ANorth": "30"})
        shelf = products.replace("North", "Aisle 3")
        self.assertEqual(
            self.run_and_read_sales(HEADER + build_daily_lines(), products=shelf),
            {"AAisle 3": "90"},
        )
        self.assert_run_fails(
            [self.write_files(sales, shelf)],
            "Aisle 3",
            "north, South",
            "a shelf, add --locations merge",
        )
        products += "A,South,0,3\n"
        self.assertEqual(
            self.run_and_read_sales(sales, products=products), {"ANorth": "30", "ASouth": "60"}
        )
        self.assert_run_fails(
            [self.write_files(HEADER + build_daily_lines(), products), "--locations", "separate"],
            "has no location",
        )

    def test_match_rate_and_largest_unmatched_are_reported(self):
        self.run_and_read_sales(
            HEADER
            + build_daily_lines("A", 7)
            + build_daily_lines("Small", 1)
            + build_daily_lines("Large", 2)
        )
        self.assertIn(": 70% of the latest units matched 1 product\n", self.last_result.stdout)
        self.assertIn("matched no one product: Large, Small\n", self.last_result.stdout)

    def test_match_rate_covers_the_last_ninety_days(self):
        self.run_and_read_sales(
            HEADER + build_daily_lines(days=100) + build_daily_lines("Gone", 4, 40)
        )  # 270 units beside 120
        self.assertIn(": 69% of the latest units matched", self.last_result.unwrapped_stdout)

    def test_invalid_sales_file_is_an_error(self):
        self.run_and_read_sales(
            HEADER + build_daily_lines("Gone", 99, 10) + build_daily_lines(days=101)
        )  # old lines do not count
        for lines, *phrases in [
            (
                build_daily_lines("A", 49) + build_daily_lines("Other", 51),
                "Under half",
                "49%",
                "Other",
            ),
            (build_daily_lines(units=0), "Under half"),
            ("", "no sales"),
            (build_daily_lines(units=-2), "no sales", "negative"),
            (build_daily_lines(days=6), "under 7 days"),
            (build_daily_lines() + "2026-01-05,7.50123E+12,1\n", "line 32", "Excel has rounded"),
            (build_daily_lines() + "soon,A,1\n", "line 32", "not a date"),
            (build_daily_lines() + ",A,1\n", "line 32", "not a date"),
            (build_daily_lines() + "2026-01-05,A,$5\n", "line 32", "not a valid number"),
        ]:
            with self.subTest(phrases):
                self.assert_run_fails([self.write_files(HEADER + lines)], "ventas.csv", *phrases)
        rounded = self.write_files(
            HEADER + build_daily_lines(), PRODUCTS + '"7,50123E+12",Tape,0,3\n'
        )
        self.assert_run_fails([rounded], "productos.csv", "line 4", "Excel has rounded")


class NoiseTests(ShopTestCase):
    def test_non_demand_lines_do_not_change_firm_quantities(self):
        rng = random.Random(1)
        for _ in range(25):
            packs = {f"P{k}": rng.choice([1, 6, 12]) for k in range(8)}
            stock = "".join(f"{code},{rng.randrange(15)},{packs[code]},Here\n" for code in packs)
            lines = [
                (-age, code, rng.randint(1, 4), "Here", "paid")
                for age in range(rng.randint(30, 120))
                for code in packs
                if rng.random() < 0.6
            ]
            when, code = rng.choice(lines)[:2]
            units, far = rng.choice([1, 9, 500]), rng.choice([1, -1]) * rng.randint(130, 900)
            orders = []
            for extra_rows in [
                [],
                [(rng.randint(-9, 9), other, units, "Here", "cancelled") for other in packs],
                [(when, code, units, "Here", ""), (rng.randint(when, 0), code, -units, "", "")],
                [(age + 3, code, 9, "There", "paid") for age, code, *_ in lines],
                [(far, code, units, "Here", "paid")],
            ]:
                rows = (
                    ",".join(map(str, [get_date(age), *rest])) for age, *rest in lines + extra_rows
                )
                sales = "\n".join(["date,code,qty,store,status", *rows])
                self.write_exports("code,stock,pack,store\n" + stock, sales)
                orders.append(self.run_shop())
            for order in orders[1:]:
                self.assertEqual(order.keys(), orders[0].keys())
                for code, before in orders[0].items():
                    tolerance = max(packs[code], int(before) / 10)
                    self.assertAlmostEqual(int(order[code]), int(before), delta=tolerance)
