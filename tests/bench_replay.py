"""Replay real demand week by week, through the command line.

Run: python -m tests.bench_replay TICKETS.csv [SCRIPT]

TICKETS.csv has the columns StockCode, Quantity and InvoiceDate. The demand is real; lead times,
deliveries and the opening stock are simulated. SCRIPT is another copy of the program to replay.
"""

import csv
import datetime
import math
import random
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

from tests import shops

SCRIPT_PATH = Path(__file__).parent.parent / "perceptron_reponer.py"
WEEKS, EXPORTED, SEEDS = 20, 120, range(3)
DAY = datetime.timedelta(1)
USUAL, EARLY = (0.7, 1.3), (1 / 3, 1 / 3)  # what a delivery takes, as a share of its lead time
ROUTINES = {  # the stock file's on_order, whether sheets are filed, the delivery times
    "with on_order": ("true", False, USUAL),
    "sheets filed": (None, True, USUAL),
    "zeros, filed": ("zeros", True, USUAL),
    "never filed": (None, False, USUAL),
    "early, on_order": ("true", False, EARLY),
    "early, filed": (None, True, EARLY),
}


def read_demand(path):
    """Each day's sales, as (code, units). Returns are no demand."""
    demand = defaultdict(list)
    with open(path, encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if (units := int(row["Quantity"])) > 0:
                day = datetime.date.fromisoformat(row["InvoiceDate"][:10])
                demand[day].append((row["StockCode"].upper(), units))
    return demand


class Shop:
    """Shelves that serve what they can. Unserved demand is lost."""

    def __init__(self, demand, seed, weeks=WEEKS, delivery=USUAL):
        self.demand, self.seed, self.weeks, self.delivery = demand, seed, weeks, delivery
        self.today = max(demand) - 7 * weeks * DAY
        self.sales = {day: lines for day, lines in demand.items() if day <= self.today}
        rng = random.Random(seed)
        codes = sorted({code for lines in demand.values() for code, _ in lines})
        self.lead = {code: rng.randint(3, 30) for code in codes}
        daily = self.calculate_daily_rates(60)
        self.stock = {c: math.ceil(daily[c] * (self.lead[c] + rng.uniform(7, 37))) for c in codes}
        self.open_orders, self.totals = [], Counter()

    def export_sales(self, days):
        recent = (day for day in sorted(self.sales) if (self.today - day).days < days)
        return [(day, code, units) for day in recent for code, units in self.sales[day]]

    def calculate_daily_rates(self, days):
        rates = Counter()
        for _, code, units in self.export_sales(days):
            rates[code] += units / days
        return rates

    def sum_on_order(self):
        units = Counter()
        for _, code, quantity in self.open_orders:
            units[code] += quantity
        return units

    def advance_day(self):
        self.today += DAY
        for _, code, units in (order for order in self.open_orders if order[0] == self.today):
            self.stock[code] += units
        self.open_orders = [order for order in self.open_orders if order[0] > self.today]
        for code, demanded in self.demand.get(self.today, []):
            if served := min(demanded, self.stock[code]):
                self.stock[code] -= served
                self.sales.setdefault(self.today, []).append((code, served))
            self.totals.update(demanded=demanded, served=served)
        self.totals["held"] += sum(self.stock.values())

    def replay_weeks(self, decide_order):
        """Percent served, days of demand in stock, lines a week, percent of products to check."""
        for _ in range(self.weeks):
            order, checks = decide_order(self)
            self.totals.update(lines=len(order), checks=checks)
            for code, units in order.items():
                delay_factor = random.Random(f"{self.seed} {code} {self.today}").uniform(
                    *self.delivery
                )
                days = max(1, round(self.lead[code] * delay_factor))
                self.open_orders.append((self.today + days * DAY, code, units))
            for _ in range(7):
                self.advance_day()
        totals = self.totals
        return (
            100 * totals["served"] / totals["demanded"],
            totals["held"] / totals["demanded"],
            totals["lines"] / self.weeks,
            100 * totals["checks"] / self.weeks / len(self.stock),
        )


def run_program(directory, script, *options):
    command = [sys.executable, script, directory / "datos", "--out", directory / "salida", *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=120)


def export_and_run_program(shop, directory, stock, extra_headers, script):
    """Save the stock and the sales, and run the program. Return the rows of the week's sheet."""
    data, out = directory / "datos", directory / "salida"
    (data / "decisiones").mkdir(parents=True, exist_ok=True)
    header = ["code", "stock", "supplier_lead_time", *extra_headers]
    shops.write_table(data / "productos.csv", stock, header)
    shops.write_table(data / "ventas.csv", shop.export_sales(EXPORTED), ["date", "code", "qty"])
    run_program(directory, script)
    return list(csv.DictReader((out / "semana.csv").read_text("utf-8-sig").splitlines()))


def make_program_buyer(directory, column, files_sheets, script=SCRIPT_PATH):
    """A buyer who sends the program's firm lines but not its checks. The stock file's on_order
    `column` is "true", "zeros" or None."""

    def decide_order(shop):
        open_orders = shop.sum_on_order() if column == "true" else Counter()
        width = 4 if column else 3
        stock = [(c, shop.stock[c], shop.lead[c], open_orders[c])[:width] for c in shop.stock]
        sheet = export_and_run_program(
            shop, directory, stock, ["on_order"] if column else [], script
        )
        if files_sheets:
            run_program(directory, script, "--confirm")
        order = {x["code"]: int(x["order_quantity"]) for x in sheet if x["status"] == "reorder"}
        return order, sum(row["status"] == "check" for row in sheet)

    return decide_order


def make_plain_buyer(window, cover, scale):
    """Below the lead time and a week of sales, order up to that and `cover` days more."""

    def decide_order(shop):
        order, open_orders = {}, shop.sum_on_order()
        for code, daily in shop.calculate_daily_rates(window).items():
            position, low = (
                shop.stock[code] + open_orders[code],
                scale * daily * (shop.lead[code] + 7),
            )
            if position < low:
                order[code] = math.ceil(low + scale * daily * cover - position)
        return order, 0

    return decide_order


def replay_at_equal_stock(demand, seed, window, cover, days):
    """A plain rule's results, with its levels scaled until it holds so many days of stock."""
    low, high = 0.2, 5
    for _ in range(12):
        result = Shop(demand, seed).replay_weeks(
            make_plain_buyer(window, cover, scale := (low + high) / 2)
        )
        low, high = (scale, high) if result[1] < days else (low, scale)
    return result


def main(path, script=SCRIPT_PATH):
    demand, results = read_demand(path), defaultdict(list)
    for seed in SEEDS:
        for name, (column, files, delivery) in ROUTINES.items():
            with tempfile.TemporaryDirectory() as directory:
                decide_order = make_program_buyer(Path(directory), column, files, script)
                results[name].append(Shop(demand, seed, WEEKS, delivery).replay_weeks(decide_order))
        days = results["with on_order"][-1][1]
        results["min/max"].append(replay_at_equal_stock(demand, seed, EXPORTED, 30, days))
        results["last 30 days"].append(replay_at_equal_stock(demand, seed, 30, 0, days))
    print("                % served  days held  lines/week  % to check")
    for name, runs in results.items():
        print(f"{name:15}" + "".join(f"{fmean(values):11.1f}" for values in zip(*runs)))


if __name__ == "__main__":
    main(*sys.argv[1:])
