"""Replay real demand with a simulated buyer who corrects every sheet to their own policy.

Run: python -m tests.bench_buyer TICKETS.csv [SCRIPT]

It counts the lines that the buyer must add or strike out, and those left to check.
"""

import math
import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from tests import shops
from tests.bench_replay import (
    SCRIPT_PATH,
    SEEDS,
    Shop,
    export_and_run_program,
    read_demand,
    run_program,
)

PRODUCTS, WEEKS, WARM_UP_WEEKS = 150, 24, 5  # the first five weeks are not counted


class BuyerProfile(NamedTuple):
    """Below the lead time and a margin of sales, order up to that and 21 days more."""

    margins: tuple = (14, 14)  # in the first and the second half of the replay
    discontinued: int = 0  # products that the buyer never orders
    archived: int = 0  # rows of the stock file that are never stocked
    unconfirmed_interval: int = 0  # one sheet in so many is corrected and sent, but never confirmed
    delivery: tuple = (0.7, 1.3)  # as a share of the lead time


BUYER_PROFILES = {
    "steady": BuyerProfile(),
    "changes once": BuyerProfile(margins=(14, 21)),
    "lets 18 run out": BuyerProfile(discontinued=18),
    "200 archived": BuyerProfile(archived=200),
    "late, forgets": BuyerProfile(unconfirmed_interval=4, delivery=(1, 1.3)),
    "very late, forgets": BuyerProfile(unconfirmed_interval=4, delivery=(1, 1.6)),
}


def calculate_buyer_order(shop, sheet, margin, discontinued):
    """The buyer's order. They know what is really on order."""
    order, open_orders = {}, shop.sum_on_order()
    for row in sheet:
        code, daily = row["code"], float(row["monthly_sales"]) / 30
        short = daily * (shop.lead[code] + margin) - shop.stock[code] - open_orders[code]
        if short > 1e-9 and code not in discontinued:
            order[code] = math.ceil(short + 21 * daily)
    return order


def replay_buyer(demand, profile, seed, weeks=WEEKS, script=SCRIPT_PATH):
    """For each week, the lines added or struck out, and the lines to check."""
    shop, counts = Shop(demand, seed, weeks, profile.delivery), []
    discontinued = random.Random(seed).sample(
        sorted(shop.calculate_daily_rates(60)), profile.discontinued
    )

    def decide_order(shop):
        week = len(counts)
        stock = [(code, shop.stock[code], shop.lead[code], "active") for code in shop.stock]
        stock += [(f"OLD{k}", 0, 9, "archived") for k in range(profile.archived)]
        sheet = export_and_run_program(shop, Path(directory), stock, ["status"], script)
        order = calculate_buyer_order(shop, sheet, profile.margins[2 * week // weeks], discontinued)
        firm = [row for row in sheet if row["status"] != "check"]
        changes = sum((row["status"] == "reorder") != (row["code"] in order) for row in firm)
        counts.append((changes, len(sheet) - len(firm)))
        rows = [(row | {"order_quantity": order.get(row["code"], 0)}).values() for row in sheet]
        is_unconfirmed = (
            profile.unconfirmed_interval and (week + 1) % profile.unconfirmed_interval == 0
        )
        shops.write_table(Path(directory, "salida", "semana.csv"), rows, sheet[0])
        if not is_unconfirmed:
            run_program(Path(directory), script, "--confirm")
        return order, 0

    with tempfile.TemporaryDirectory() as directory:
        shop.replay_weeks(decide_order)
    return counts


def sample_products(demand, seed):
    codes = sorted({code for lines in demand.values() for code, _ in lines})
    chosen = set(random.Random(seed).sample(codes, PRODUCTS))
    return {day: [line for line in lines if line[0] in chosen] for day, lines in demand.items()}


def main(path, script=SCRIPT_PATH):
    demand = read_demand(path)
    print("a week, from the sixth:  added or struck   to check")
    for name, profile in BUYER_PROFILES.items():
        with ThreadPoolExecutor() as pool:
            runs = [
                pool.submit(
                    replay_buyer, sample_products(demand, seed), profile, seed, script=script
                )
                for seed in SEEDS
            ]
        weeks = [week for run in runs for week in run.result()[WARM_UP_WEEKS:]]
        print(f"{name:24}" + "".join(f"{fmean(counts):14.1f}" for counts in zip(*weeks)))


if __name__ == "__main__":
    main(*sys.argv[1:])
