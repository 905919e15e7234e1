"""The invariants of an order hold for any history, seed and options."""

import random
import re

from tests import shops
from tests.support import SAMPLE_PATH, CliTestCase

HEADER = [*shops.HEADER, "order_quantity", "pack", "min_stock"]
SIZES = [0, 3, 12, 29, 30, 45, 100, 300]
CONSISTENT_POLICIES = [name for name in shops.POLICIES if name != "slow_movers"]


def generate_products(rng, count):
    """Rows of (name, sales, stock, lead time, pack, minimum): most ordinary, some extreme."""
    for number in range(count):
        sales, stock = rng.choice([shops.generate_ordinary_product, shops.generate_slow_mover])(rng)
        lead = rng.randint(1, 60)
        if number % 5 == 0:
            sales = rng.choice([0, 0.2, 1, 1.5, 30, 50_000])
            stock, lead = rng.choice([0, 0, 1, -1, -5000]), rng.choice([0, 3, 90, 365, 45123])
        yield f"New {number}", sales, stock, lead, rng.choice([1, 1, 6, 50]), rng.choice([0, 0, 20])


class OrderInvariantTests(CliTestCase):
    def write_labeled_history(self, policy_name, size, rng):
        rows = list(
            shops.simulate_rows(
                policy_name if policy_name in CONSISTENT_POLICIES else "baseline", size, rng, 0.05
            )
        )
        labels = {
            "floor": [row[2] < 10 for row in rows],
            "backwards": [not row[4] for row in rows],
            "random": [rng.random() < 0.4 for _ in rows],
        }.get(policy_name, [row[4] for row in rows])
        if policy_name == "own" and rows:
            week = shops.write_table(self.temp_directory / "own.csv", [row[:4] for row in rows])
            self.assert_run_succeeds(SAMPLE_PATH, "--decide", week)
            labels = [row["predicted"] for row in self.read_output_rows("predicciones.csv")[12:]]
        rows = [(*row[:4], int(label)) for row, label in zip(rows, labels)]
        return shops.write_table(self.temp_directory / "past.csv", rows)

    def assert_line_invariants(self, product, status, quantity, trusted):
        """Rules 1 to 4 for one product. A product that is not listed has the status "wait"."""
        _, sales, stock, lead, pack, minimum = product
        if sales >= 1 and stock * 30 < sales * lead - 1e-6:
            self.assertNotEqual(status, "wait", product)
        if status == "reorder":
            to_minimum = -(stock - minimum) // pack * pack + pack
            self.assertLessEqual(quantity, max(12 * sales, 12, pack, to_minimum), product)
            self.assertTrue(sales > 0 and lead <= 365 and stock >= -sales, product)
            self.assertTrue(quantity > 0 and quantity % pack == 0, product)
        if not sales and minimum and stock < minimum:
            self.assertEqual(status, "check", product)
        plain = sales >= 1 and stock >= 0 and lead <= 60 and (pack, minimum) == (1, 0)
        if plain and not trusted:
            short = round(sales * (lead + 7) / 30 - stock, 6)
            self.assertEqual(status, "reorder" if short > 0 else "wait", product)
            self.assertAlmostEqual(quantity, short + sales if short > 0 else 0, delta=1.01)

    def test_invariants_hold_for_orders_and_queries(self):
        rng, trusted_runs = random.Random(1), 0
        for policy_name in [*CONSISTENT_POLICIES, "floor", "backwards", "random", "own"]:
            for size in SIZES:
                options = ["--seed", rng.randrange(99), "--epochs", 10]
                options += rng.choice(
                    [[], [], ["--scale", "plain"], ["--hidden", 2], ["--rate", 1]]
                )
                past, new = (
                    self.write_labeled_history(policy_name, size, rng),
                    list(generate_products(rng, 100)),
                )
                rows = [(*row[:4], "", "", *row[4:]) for row in new]
                rows += [("Twice", 30, 0, 9), ("Twice", 30, 1, 9)]
                rows += [("No", 90, 0, 9, 0), ("Mine", 0, 9, 9, "", 77)]
                week = shops.write_table(self.temp_directory / "week.csv", rows, HEADER)
                with self.subTest(policy_name=policy_name, size=size, options=options):
                    order = self.run_and_read_order(past, "--decide", week, *options)
                    trusted = "textbook rule makes this order" not in self.last_result.stdout
                    trusted_runs += trusted
                    self.assertFalse(
                        trusted and (size < 30 or policy_name in ("backwards", "random"))
                    )
                    self.assertEqual(len(order), len(self.read_output_rows("pedido.csv")))
                    self.assertEqual(order["Twice"]["status"], "check")
                    self.assertEqual(
                        (order.get("No"), order["Mine"]["order_quantity"]), (None, "77")
                    )
                    for line in order.values():
                        self.assertEqual(line["status"] == "check", not line["order_quantity"])
                        self.assertTrue(line["order_quantity"] or line["note"])
                    for product in new:
                        line = order.get(product[0], {"status": "wait", "order_quantity": 0})
                        quantity = float(line["order_quantity"] or 0)
                        self.assert_line_invariants(product, line["status"], quantity, trusted)
                    case = rng.choice(new[::5])[:4]
                    self.assert_line_invariants(
                        (*case, 1, 0), *self.run_query(past, options, case), trusted
                    )
        self.assertGreater(trusted_runs, 15)

    def run_query(self, past, options, case):
        if past.read_text().count("\n") == 1:  # a header alone is no table
            past = SAMPLE_PATH
        answer = self.assert_run_succeeds(past, *options, "--ask", *case[1:]).stdout.splitlines()[
            -1
        ]
        if units := re.search(r"reorder ([\d,]+) unit", answer):
            return "reorder", int(units[1].replace(",", ""))
        return "check" if "check" in answer else "wait", 0

    def test_most_lines_are_firm_for_a_consistent_buyer(self):
        rng = random.Random(2)
        for policy_name in (name for name in shops.POLICIES if name != "noisy"):
            for size in SIZES:
                past = shops.write_table(
                    self.temp_directory / "p.csv", shops.simulate_rows(policy_name, size, rng, 0.05)
                )
                new = [
                    (f"New {r[0]}", *r[1:])
                    for r in shops.simulate_rows(policy_name, 400, rng)
                    if r[1]
                ]
                week = shops.write_table(self.temp_directory / "week.csv", [row[:4] for row in new])
                order = self.run_and_read_quantities(past, "--decide", week)
                firm = [row for row in new if order.get(row[0]) != "check"]
                if policy_name != "linear":  # that buyer does let a seventh of the products run out
                    self.assertGreaterEqual(len(firm), 0.9 * len(new), (policy_name, size))
            self.assertLessEqual(
                sum((r[0] in order) != r[4] for r in firm), 0.04 * len(firm), policy_name
            )
