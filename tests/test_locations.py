"""Merging or separating locations."""

from tests.sheets import SheetTestCase

STOCK = "code,product,stock,Location\nS1,Saw,2,Shop\nS1,Saw,3,Back room\n"
STOCK += "A1,Axe,4,Shop\nA1,Axe,36,Back room\n"
HEADER = "date,code,quantity,Location\n"
SHOP_SALES = "{},S1,2,Shop\n{},A1,1,Shop\n"


class LocationTests(SheetTestCase):
    def count_sheet_rows(self, *options):
        self.run_shop(*options)
        return len(self.read_output_rows("semana.csv"))

    def test_sales_without_locations_merge_the_stock(self):
        spanish = STOCK.replace("stock,Location", "Existencias,Almacén").replace(
            "Back room", "Bodega"
        )
        for stock in (STOCK, spanish, STOCK + "S1,Saw,not stocked,Depot\n"):
            self.write_exports(stock)
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)
            self.assertEqual(
                [row["stock"] for row in self.read_output_rows("semana.csv")], ["5", "40"]
            )
            self.assertIn("its locations are merged", self.last_result.stdout)

    def test_locations_are_merged_above_a_fifth_of_unlocated_units(self):
        for web_units, row_count in [(2, 4), (2.1, 2)]:
            template = f"{{}},S1,4,Shop\n{{}},A1,4,Back room\n{{}},S1,{web_units},\n"
            self.write_exports(STOCK, header=HEADER, template=template)
            self.assertEqual(self.count_sheet_rows(), row_count)
            self.assertEqual(self.count_sheet_rows("--locations", "separate"), 4)
            self.assertEqual(self.count_sheet_rows("--locations", "merge"), 2)

    def test_web_orders_count_and_another_stores_sales_do_not(self):
        template = "{},S1,1,Shop\n{},S1,1,\n{},A1,1,Back room\n{},S1,1,Mall\n"
        self.write_exports(STOCK, header=HEADER, template=template)
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_location_with_stock_and_no_sales_requires_the_option(self):
        self.write_exports(STOCK, header=HEADER, template=SHOP_SALES)
        phrases = "stock in Back room", "--locations merge", "--locations separate"
        self.assert_run_fails([self.shop_directory], *phrases)
        self.assertEqual(self.run_shop("--locations", "merge"), self.DEFAULT_ORDER)
        self.assertEqual(self.run_shop("--locations", "separate"), {"Saw": "88", "Axe": "41"})

    def test_empty_location_without_sales_is_not_an_error(self):
        stock = "code,product,stock,Location\nS1,Saw,5,Shop\nS1,Saw,0,Van\nA1,Axe,40,Shop\n"
        self.write_exports(stock, header=HEADER, template=SHOP_SALES)
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def test_merge_counts_the_shops_sales_for_a_stockroom(self):
        stock = "code,product,stock,Location\nS1,Saw,5,Aisle 3\nA1,Axe,40,Aisle 1\n"
        self.write_exports(stock, header=HEADER, template=SHOP_SALES)
        self.assertEqual(self.run_shop("--locations", "merge"), self.DEFAULT_ORDER)

    def test_merge_sums_sales_and_on_order_without_a_sales_file(self):
        text = "name,store,sales,stock,on order,lead time\nSaw,N,30,1,2,8\nSaw,S,30,0,2,8\n"
        order = self.run_and_read_quantities(self.write_file(text), "--locations", "merge")
        self.assertEqual(order, self.DEFAULT_ORDER)

    def test_numeric_locations_match_without_leading_zeros(self):
        stock = "code,product,stock,store\nS1,Saw,5,01\nS1,Saw,90,02\n"
        self.write_exports(stock, header=HEADER, template="{},S1,2,1\n{},S1,1,2\n")
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)
