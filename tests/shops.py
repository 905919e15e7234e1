"""Simulated shops: products, their buyers' reorder policies, and label noise."""

import csv
import datetime
import math

HEADER = ["product", "monthly_sales", "stock", "supplier_lead_time", "reorder"]

# The stock below which each buyer reorders, from daily sales and lead time.
POLICIES = {
    "lead_time_multiple": lambda daily, lead, rng: 1.5 * daily * lead,
    "baseline": lambda daily, lead, rng: daily * (lead + 7),
    "square_root": lambda daily, lead, rng: daily * lead + 1.65 * math.sqrt(daily * lead),
    "stock_floor": lambda daily, lead, rng: max(10, daily * lead),
    "linear": lambda daily, lead, rng: 5 + 0.4 * 30 * daily + 0.5 * lead,
    "noisy": lambda daily, lead, rng: daily * (lead + 7) * rng.lognormvariate(0, 0.25),
    "slow_movers": lambda daily, lead, rng: daily * (lead + 7),
}


def generate_ordinary_product(rng):
    """Monthly sales and stock: log-normal sales, log-normal days of stock, 5% sold out."""
    sales = round(rng.lognormvariate(math.log(30), 1.3), 1)
    stock = round(sales / 30 * rng.lognormvariate(math.log(25), 1))
    return sales, 0 if rng.random() < 0.05 else stock


def generate_slow_mover(rng):
    """A third sell nothing, the median is 0.4 a month, a few sell thousands; 27% sold out."""
    sales = 0 if rng.random() < 1 / 3 else round(rng.lognormvariate(math.log(2.3), 2.6), 2)
    stock = math.ceil(max(sales, 2) / 30 * rng.lognormvariate(math.log(40), 1.1))
    return sales, 0 if rng.random() < 0.27 else stock


def simulate_rows(shop, count, rng, label_noise=0.0):
    """Rows of (name, sales, stock, lead time, label), with a share of the labels flipped."""
    for number in range(count):
        sales, stock = (
            generate_slow_mover(rng) if shop == "slow_movers" else generate_ordinary_product(rng)
        )
        lead = rng.randint(2, 45)
        reorder = stock < POLICIES[shop](sales / 30, lead, rng)
        yield f"Product {number}", sales, stock, lead, int(reorder != (rng.random() < label_noise))


def write_table(path, rows, header=HEADER, **dialect):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", **dialect)
        writer.writerow(header)
        writer.writerows(rows)
    return path


def generate_sales_lines(products, count, days, rng, last=datetime.date(2026, 9, 30)):
    """Sales lines of (ticket, time, code, name, units), for (code, name, popularity) products."""
    start = datetime.datetime.combine(last, datetime.time()) - datetime.timedelta(days - 1)
    sold = rng.choices(products, [popularity for *_, popularity in products], k=count)
    for number, (code, name, _) in enumerate(sold):
        ticket = number // 3
        day, part = divmod(3 * ticket * days, count)
        time = start + datetime.timedelta(day, 9 * 3600 + 10 * 3600 * part // count)
        yield f"T{ticket + 1:05}", time, code, name, rng.choice([1, 1, 1, 2, 2, 3, 6])
