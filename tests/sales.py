"""A two-product shop whose estimated monthly sales are read back from the sheet."""

import datetime

from tests.support import CliTestCase

START, DAY = datetime.date(2026, 1, 1), datetime.timedelta(1)
PRODUCTS = "code,product,stock,lead time\nA,Nail,0,3\nB,Glue,0,3\n"
HEADER = "date,code,quantity\n"


def build_daily_lines(code="A", units=3, days=30, template="%Y-%m-%d"):
    return "".join(f"{START + k * DAY:{template}},{code},{units}\n" for k in range(days))


class SalesTestCase(CliTestCase):
    def write_files(self, sales, products=PRODUCTS):
        self.write_file(products, "shop/productos.csv")
        return self.write_file(sales, "shop/ventas.csv").parent

    def run_and_read_sales(self, sales, *options, products=PRODUCTS):
        self.last_result = self.assert_run_succeeds(self.write_files(sales, products), *options)
        rows = self.read_output_rows("semana.csv")
        return {
            r.get("code", r["product"]) + r.get("location", ""): r["monthly_sales"] for r in rows
        }
