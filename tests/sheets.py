"""Helpers that edit and save order sheets, and advance the shop's date."""

from tests import shops
from tests.support import ShopTestCase

# As version 2.0.0 wrote it, with the saws corrected from 85 and the axes from 0.
FORMAT_2_SHEET = (
    "\ufeffdate,product,status,stock,on_order,monthly_sales,supplier_lead_time,days_of_cover,"
    "reorder_point,order_quantity,note,code\r\n"
    "2026-09-30,Saw,reorder,5,0,60,8,2.5,30,60,,S1\r\n"
    "2026-09-30,Axe,wait,40,0,30,8,40,15,7,,A1\r\n"
)


# Runs the program, and exits abruptly after a number of renames.
CRASH_SCRIPT = """
import os, sys
sys.path.insert(0, {ROOT!r})
import perceptron_reponer
done, rename = [], os.replace
def replace(*paths):
    done.append(rename(*paths))
    if len(done) == {renames}:
        os._exit(9)
os.replace = replace
perceptron_reponer.main()
"""


class SheetTestCase(ShopTestCase):
    def setUp(self):
        super().setUp()
        (self.shop_directory / "decisiones").mkdir()

    def run_and_edit_sheet(self, **quantities):
        """Run, and give the sheet's rows with these products' quantities changed."""
        self.run_shop()
        return [
            row | {"order_quantity": quantities.get(row["product"], row["order_quantity"])}
            for row in self.read_output_rows("semana.csv")
        ]

    def write_sheet(self, rows, name=None):
        """Save a sheet, in decisiones unless `name` is given."""
        path = self.temp_directory / (name or f"datos/decisiones/{rows[0]['date']}.csv")
        shops.write_table(path, [row.values() for row in rows], list(rows[0]))
        return path

    def advance_with_sales(self, days, saws, axes=None):
        """Export so many days on. The saw has sold 2 a day, and the axe 1."""
        axes = max(40 - days, 20) if axes is None else axes
        self.write_exports(f"code,product,stock\nS1,Saw,{saws}\nA1,Axe,{axes}\n", end=days, days=60)

    def advance_without_sales(self, days):
        """Export so many days on, with the 5 saws still there. They sell 60 in a usual month."""
        stock = f"code,product,stock,monthly_sales\nS1,Saw,5,60\nA1,Axe,{max(40 - days, 20)},30\n"
        self.write_exports(stock, template="{},A1,1\n", end=days, days=60)
