"""Every unit on a filed sheet is received, on order, overdue or written off."""

import random
import re
from collections import Counter

import perceptron_reponer as pr
from tests import shops
from tests.sheets import SheetTestCase
from tests.support import get_date

SUMMARY_PATTERN = (
    r"(\d+) units ordered = (\d+) received \+ (\d+) on order \+ (\d+) overdue \+ (\d+) written off"
)


class LedgerTestCase(SheetTestCase):
    def read_totals(self):
        """Return the units ordered, received, on order, overdue and written off."""
        match = re.search(SUMMARY_PATTERN, self.last_result.unwrapped_stdout)
        return list(map(int, match.groups())) if match else [0] * 5

    def read_open_orders(self):
        report = self.snapshot_outputs()["informe.html"].decode()
        section = report.partition("<h2>Open orders</h2>")[2].partition("</section>")[0]
        rows = re.findall(r'<p class="highlight">.*?</p>|<tr><td.*?</tr>', section)
        return [" ".join(re.sub("<.*?>", " ", row).split()) for row in rows]

    def assert_saw_is_checked(self, phrase):
        self.assertEqual(self.run_shop()["Saw"], "check")
        self.assertIn(phrase, self.read_sheet_cell("Saw", "note"))


class LedgerTests(LedgerTestCase):
    def test_overdue_order_is_written_off_by_a_new_one_after_a_week(self):
        for days, expected in [(15, [115, 0, 30, 85, 0]), (16, [115, 0, 30, 0, 85])]:
            self.setUp()
            self.write_sheet(self.run_and_edit_sheet())
            self.advance_without_sales(days)
            self.write_sheet(self.run_and_edit_sheet(Saw=30))
            self.advance_without_sales(days + 1)
            self.run_shop()
            self.assertEqual(self.read_totals(), expected)

    def test_replaced_order_does_not_block_the_product(self):
        self.advance_with_sales(0, saws=45)
        self.write_sheet(self.run_and_edit_sheet(Saw=85))
        self.advance_with_sales(20, saws=5)
        self.write_sheet(self.run_and_edit_sheet(Saw=40))
        self.advance_with_sales(40, saws=5)
        self.assertEqual(
            (self.run_shop(), self.read_totals()), (self.DEFAULT_ORDER, [125, 40, 0, 0, 85])
        )

    def test_short_delivery_is_written_off_once_due(self):
        self.write_sheet(self.run_and_edit_sheet(Saw=40))
        for days, expected in [(8, [40, 33, 7, 0, 0]), (9, [40, 33, 0, 0, 7])]:
            self.advance_with_sales(days, saws=5 - 2 * days + 33)
            self.run_shop()
            self.assertEqual(self.read_totals(), expected)

    def test_receipt_is_found_across_a_missing_count(self):
        self.write_sheet(self.run_and_edit_sheet(Saw=40))
        self.advance_with_sales(7, saws="")
        self.write_sheet(self.run_and_edit_sheet())
        self.advance_with_sales(14, saws=5 - 28 + 40)
        self.assertEqual((self.run_shop(), self.read_totals()), ({"Saw": "73"}, [40, 40, 0, 0, 0]))

    def test_report_lists_open_orders_by_supplier(self):
        stock = "code,product,stock,supplier,lead time\nS1,Saw,{},Zinc Ltd,3\nA1,Axe,{},Acme,20\n"
        self.write_exports(stock.format(25, 40))
        self.write_sheet(self.run_and_edit_sheet(Saw=50, Axe=12))
        self.write_exports(stock.format(25 - 14 + 20, 33), end=7)
        self.run_shop()
        expected = ["Acme", "Axe 2026-09-30 2026-10-20 12 on order"]
        expected += ["Zinc Ltd", "Saw 2026-09-30 2026-10-03 30 overdue"]
        self.assertEqual(self.read_open_orders(), expected)

    def test_stock_file_that_knows_only_other_orders_gives_a_check(self):
        self.write_sheet(self.run_and_edit_sheet())
        for header in ("Incoming", "En camino"):
            self.write_exports(f"code,product,stock,{header}\nS1,Saw,1,0\nA1,Axe,38,1\n", end=2)
            self.assert_saw_is_checked("an order of 2026-09-30 that on_order does not show")
        self.write_exports("code,product,stock,Incoming\nS1,Saw,1,9\nA1,Axe,38,0\n", end=2)
        self.assertEqual(self.run_shop(), {"Saw": "80"})

    def test_copies_merge_whatever_their_names_and_times(self):
        saw, axe = self.run_and_edit_sheet(Axe=12)
        self.advance_without_sales(3)
        blank = {"order_quantity": ""}
        for first, second in ("ab", "ba"):
            self.write_sheet([saw, axe | blank], f"datos/decisiones/{first}.csv")
            self.write_sheet([saw | blank, axe], f"datos/decisiones/{second}.csv")
            self.assertEqual((self.run_shop(), self.read_totals()), ({}, [97, 0, 97, 0, 0]))
            self.write_sheet([saw | {"order_quantity": 50}], f"datos/decisiones/{second}.csv")
            self.assert_saw_is_checked("whose copies disagree")
            self.assertEqual(self.read_totals(), [85, 0, 85, 0, 0])

    def test_location_without_its_leading_zero_matches(self):
        stock = "code,product,stock,Tienda\nS1,Saw,{},01\nS1,Saw,{},02\n"
        options = {"header": "date,code,qty,Tienda\n", "template": "{},S1,2,01\n{},S1,2,02\n"}
        self.write_exports(stock.format(11, 66), **options)
        self.write_sheet([r | {"location": int(r["location"])} for r in self.run_and_edit_sheet()])
        self.write_exports(stock.format(5, 60), end=3, **options)
        self.assertEqual((self.run_shop(), self.read_totals()), ({}, [79, 0, 79, 0, 0]))

    def test_moved_product_is_checked_until_its_order_is_received(self):
        stock = "code,product,stock,Ubicación\nS1,Saw,{},{}\n"
        self.write_exports(stock.format(11, "Pasillo 1"), template="{},S1,2\n")
        self.write_sheet(self.run_and_edit_sheet(Saw=20))
        self.write_exports(stock.format(5, "Pasillo 3"), template="{},S1,2\n", end=3)
        self.assert_saw_is_checked("that could be for this product")
        self.assertEqual(self.read_totals(), [20, 0, 20, 0, 0])
        self.write_exports(stock.format(25, "Pasillo 3"), template="{},S1,2\n", end=3)
        self.assertEqual((self.run_shop(), self.read_totals()), ({"Saw": "65"}, [20, 20, 0, 0, 0]))

    def test_rounded_barcodes_check_each_product_that_they_could_be(self):
        codes = "7501234567890", "7501234567906", "8401234567890"
        template = "".join(f"{{}},{code},2\n" for code in codes)
        for names, rounded in [(["Saw", "Saw", "Axe"], "7.50123E+12"), (codes, "7,501E+12")]:
            self.setUp()
            stock = "code,product,stock\n" + "".join(
                f"{c},{n},{{0}}\n" for c, n in zip(codes, names)
            )
            self.write_exports(stock.format(11), template=template)
            rows = self.run_and_edit_sheet(**{names[2]: 0})
            for row in rows[:2]:
                row.update(code=rounded, product=row["product"].replace(row["code"], rounded))
            self.write_sheet(rows)
            self.write_exports(stock.format(5), template=template, end=3)
            self.run_shop()
            statuses = [row["status"] for row in self.read_output_rows("pedido.csv")]
            self.assertEqual(statuses, ["check", "check", "reorder"])
            self.assertEqual(self.read_totals(), [158, 0, 158, 0, 0])

    def test_order_for_a_product_that_is_gone_is_named(self):
        saw, axe = self.run_and_edit_sheet(Axe=12)
        total = dict.fromkeys(saw, "") | {"product": "Total", "order_quantity": 97}
        self.write_sheet([saw, axe, total])
        self.write_exports("code,product,stock\nS1,Saw,1\n", template="{},S1,2\n", end=2)
        self.run_shop()
        self.assertIn("Ordered earlier, but not in the stock file: Axe.", self.last_result.stdout)
        self.assertEqual(self.read_totals(), [97, 0, 97, 0, 0])

    def test_lost_or_fractional_quantity_is_checked(self):
        saw, axe = self.run_and_edit_sheet()
        self.advance_without_sales(3)
        truncated = dict.fromkeys(list(saw)[6:], "")
        for cells in (truncated, {"order_quantity": "1.2"}):
            self.write_sheet([saw | cells, axe])
            self.assert_saw_is_checked("whose quantity cannot be read")
            self.assertEqual(
                self.read_open_orders(), ["Saw 2026-09-30 2026-10-08 ? on order, uncertain"]
            )

    def test_sheet_with_separate_locations_counts_after_they_are_merged(self):
        stock = "code,product,stock,store\nS1,Saw,{},Shop\nS1,Saw,3,Back\n"
        options = {"header": "date,code,qty,store\n", "template": "{},S1,1,Shop\n{},S1,1,Back\n"}
        self.write_exports(stock.format(8), **options)
        self.write_sheet(self.run_and_edit_sheet())
        self.write_exports(stock.format(2), end=3, **options)
        self.assertEqual(self.run_shop("--locations", "merge"), {})
        self.assertEqual(self.read_totals(), [79, 0, 79, 0, 0])

    def test_last_weeks_stock_file_is_an_error_from_ten_products(self):
        for product_count, is_filed, change, exit_code in [
            (10, True, 0, 1),
            (10, False, 0, 1),
            (9, True, 0, 0),
            (10, True, 1, 0),
        ]:
            self.setUp()
            stock = (
                "code,stock\nIdle,{}\n"
                + "".join(f"P{n},35\n" for n in range(1, product_count))
                + "P0,{}\n"
            )
            template = "".join(f"{{}},P{n},2\n" for n in range(product_count))
            self.write_exports(stock.format(9, 35), template=template)
            self.run_shop()
            if is_filed:
                self.run_shop("--confirm")
            self.write_exports(stock.format(9, 35 - change), template=template, end=7)
            result = self.run_main(self.shop_directory)
            self.assertEqual(result.exit_code, exit_code)
            self.assertEqual(
                "productos.csv looks like last week's" in result.stderr, bool(exit_code)
            )

    def test_stale_stock_file_is_an_error_after_a_run_of_the_same_date(self):
        stock = "code,stock\n" + "".join(f"P{n},{{0}}\n" for n in range(10))
        template = "".join(f"{{}},P{n},2\n" for n in range(10))
        self.write_exports(stock.format(35), template=template)
        self.run_shop()
        self.run_shop("--confirm")
        self.write_exports(stock.format(21), template=template, end=7)
        self.run_shop()
        self.write_exports(stock.format(35), template=template, end=7)
        self.assert_run_fails([self.shop_directory], "productos.csv looks like last week's")

    def test_notes_hold_no_separator(self):
        self.assertNotRegex(" ".join([*pr.REASON_NOTES.values(), pr.NOTE_SEPARATOR]), "[,;]")


class LedgerSimulationTests(LedgerTestCase):
    LEAD_TIMES = {f"P{n}": 3 + 4 * n for n in range(6)}

    def schedule_deliveries(self, rng, code, units, today):
        """Return (day, code, units) for an early, timely, late, partial or lost delivery."""
        lead_time = self.LEAD_TIMES[code]
        part = rng.choice([units, units, units, rng.randint(0, units), 0])
        days = [today + max(1, round(lead_time * rng.choice([0.3, 1, 1, 1.6, 3]))) for _ in "ab"]
        return [(days[0], code, part), (days[1], code, (units - part) * rng.randint(0, 1))]

    def export_state(self, stock, sales):
        rows = [(code, stock[code], days) for code, days in self.LEAD_TIMES.items()]
        shops.write_table(
            self.shop_directory / "productos.csv", rows, ["code", "stock", "lead time"]
        )
        shops.write_table(self.shop_directory / "ventas.csv", sales, ["date", "code", "qty"])

    def assert_ledger_balances(self, confirmed_units, delivered_units):
        ordered, received, on_order, overdue, written_off = self.read_totals()
        self.assertEqual(ordered, confirmed_units)
        self.assertEqual(received + on_order + overdue + written_off, ordered)
        self.assertLessEqual(received, delivered_units)
        rows = self.read_output_rows("semana.csv")
        self.assertEqual(sum(int(row["on_order"]) for row in rows), on_order)
        self.assertEqual(
            sum(int(row.split()[3]) for row in self.read_open_orders()), on_order + overdue
        )
        self.assertNotRegex(" ".join(row["note"] for row in rows), "[,;]")
        return Counter(
            received=received, on_order=on_order, overdue=overdue, written_off=written_off
        )

    def test_ledger_balances_through_irregular_weeks(self):
        states_seen = Counter()
        for seed in range(5):
            self.setUp()
            rng, stock, deliveries = random.Random(seed), dict.fromkeys(self.LEAD_TIMES, 40), []
            sales = [(get_date(-age), code, 2) for age in range(20, 0, -1) for code in stock]
            confirmed_units = delivered_units = 0
            for today in range(16 * 7):
                for code in stock:
                    arrived = sum(n for day, c, n in deliveries if (day, c) == (today, code))
                    sold = min(stock[code] + arrived, rng.randint(0, 4))
                    stock[code] += arrived - sold
                    delivered_units += arrived
                    sales.append((get_date(today), code, sold))
                if today % 7 or rng.random() < 0.1:  # the buyer skips a week
                    continue
                self.export_state(stock, sales)
                order = {code: rng.choice([0, 0, rng.randint(1, 60)]) for code in stock}
                rows = self.run_and_edit_sheet(**order)
                states_seen += self.assert_ledger_balances(confirmed_units, delivered_units)
                self.write_sheet(rows, "salida/semana.csv")
                confirm_count = rng.choice([0, 1, 1, 1, 2])
                for _ in range(confirm_count):
                    self.run_shop("--confirm")
                confirmed_units += sum(order.values()) * bool(confirm_count)
                for code, units in order.items():
                    deliveries += self.schedule_deliveries(rng, code, units, today)
        self.assertEqual(len(states_seen), 4)
