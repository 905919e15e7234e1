"""Whole-process time and peak memory beside pandas + scikit-learn, on simulated shops.

Run: python -m tests.bench_speed [JOB[=SIZE] ...]     (Linux; the largest tables take minutes)

It also times the release `BASELINE_COMMIT`, since the ratio to the peer depends on the
machine. The job `real` needs the path of tickets.csv in the variable TICKETS.
"""

import csv
import datetime
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from tests import shops

ROOT = Path(__file__).parent.parent
BASELINE_COMMIT = "d669671"
SIZES = {
    "labelled": [12, 300, 2000, 10_000, 100_000],  # rows
    "spanish": [100_000],
    "ask": [300],
    "hidden": [300, 100_000],
    "wide": [300, 100_000],
    "unlabelled": [300, 20_000],
    "decide": [300, 20_000, 200_000],
    "week": [50_000, 540_000],  # sales lines
    "confirm": [50_000],
    "shopify": [50_000],
    "real": [1, 12] if "TICKETS" in os.environ else [],  # copies of the real lines
    "year": [52, 520],  # weekly sheets
    "products": [3000, 30_000],  # with 50,000 lines
    "locations": [30, 300],  # of 100 products, with 50,000 lines
}
SHEET = ["date", "product", *shops.HEADER[1:4], "order_quantity", "code"]


def generate_wide_rows(count, rng):
    for number in range(count):
        inputs = [round(rng.random(), 4) for _ in range(60)]
        label = (sum(inputs[:30]) > sum(inputs[30:])) != (rng.random() < 0.05)
        yield f"Row {number}", *inputs, int(label)


def write_shop(directory, products, lines, sheets, decisions, rng):
    (directory / "decisiones").mkdir(parents=True)
    items = [(f"A{k}", f"Product {k}", rng.lognormvariate(0, 1.2)) for k in range(products)]
    days = 365 if lines > 100_000 else 120
    scale = 40 * lines / days / products
    stock = [
        (code, name, round(scale * popular * rng.lognormvariate(0, 0.8)), f"S{k % 20}", 2.5, 6)
        for k, (code, name, popular) in enumerate(items)
    ]
    header = ["code", "product", "stock", "supplier", "unit_cost", "pack"]
    shops.write_table(directory / "productos.csv", stock, header)
    leads = [(f"S{k}", 3 + 2 * k) for k in range(20)]
    shops.write_table(directory / "proveedores.csv", leads, ["supplier", "supplier_lead_time"])
    tickets = ((*line, 3.95) for line in shops.generate_sales_lines(items, lines, days, rng))
    header = ["ticket", "date", "code", "product", "quantity", "price"]
    shops.write_table(directory / "ventas.csv", tickets, header)
    for week in range(sheets):
        day = datetime.date(2026, 9, 23) - datetime.timedelta(7 * week)
        past = enumerate(shops.simulate_rows("square_root", decisions, rng, label_noise=0.05))
        rows = [(day, *row[:4], row[4] * round(row[1] + 1), f"A{k}") for k, row in past]
        shops.write_table(directory / "decisiones" / f"{day}.csv", rows, SHEET)
    return directory


def rewrite_as_shopify(directory):
    """Rewrite the sales as Shopify's orders: 79 columns, most filled on a first line only."""
    _, *lines = csv.reader((directory / "ventas.csv").read_text().splitlines())
    rows, previous = [], None
    for ticket, when, code, name, units, price in lines:
        first = ["paid", "", *(f"{ticket} {k}" * (k % 2) for k in range(71))]
        own = first if ticket != previous else [""] * len(first)
        rows.append([ticket, f"{when} -0500", code, name, units, price, *own])
        previous = ticket
    header = ["Name", "Created at", "Lineitem sku", "Lineitem name", "Lineitem quantity"]
    header += ["Lineitem price", "Financial Status", "Cancelled at"]
    shops.write_table(directory / "ventas.csv", rows, header + [f"Field {k}" for k in range(71)])


def rewrite_with_real_lines(directory, copies):
    """Put real lines in place of the sales, each repeated under other codes."""
    with open(os.environ["TICKETS"], encoding="utf-8", newline="") as file:
        _, *lines = csv.reader(file)
    codes = {code: k for k, code in enumerate(dict.fromkeys(line[1] for line in lines))}
    rows = (
        (ticket, f"A{copies * codes[code] + k}", name, units, when.replace("201", "203", 1), price)
        for ticket, code, name, units, when, price in lines
        for k in range(copies)
    )
    header = ["InvoiceNo", "code", "Description", "quantity", "date", "UnitPrice"]
    shops.write_table(directory / "ventas.csv", rows, header)


def spread_over_locations(shop, location_count, rng):
    """Stock every product in each location, and give each sales line one of them."""
    locations = [f"Store {number}" for number in range(location_count)]
    header, *products = csv.reader((shop / "productos.csv").read_text().splitlines())
    rows = [[*product, location] for product in products for location in locations]
    shops.write_table(shop / "productos.csv", rows, [*header, "location"])
    header, *lines = csv.reader((shop / "ventas.csv").read_text().splitlines())
    rows = [[*line, rng.choice(locations)] for line in lines]
    shops.write_table(shop / "ventas.csv", rows, [*header, "location"])
    return shop


def edit_current_sheet(shop):
    """Run once, and change every tenth quantity of the sheet in the directory `edited`."""
    path = shop.parent / "edited" / "semana.csv"
    measure_process([ROOT / "perceptron_reponer.py", shop, "--out", path.parent])
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    for row in rows[::10]:
        row["order_quantity"] = 12
    shops.write_table(path, map(dict.values, rows), list(rows[0]))


def prepare_job(job, count, directory):
    """Write the job's input. Return the arguments that every program takes."""
    rng, path = random.Random(count), directory / f"{job}.csv"
    if job in ("week", "confirm", "shopify", "real"):
        shop = write_shop(
            directory / "shop",
            3000 if count <= 50_000 and job != "real" else 4000,
            count,
            1,
            300,
            rng,
        )
        if job == "confirm":
            edit_current_sheet(shop)
        elif job == "shopify":
            rewrite_as_shopify(shop)
        elif job == "real":
            rewrite_with_real_lines(shop, count)
        return [shop]
    if job == "products":
        return [write_shop(directory / "shop", count, 50_000, 1, 300, rng)]
    if job == "locations":
        shop = write_shop(directory / "shop", 100, 50_000, 1, 100, rng)
        return [spread_over_locations(shop, count, rng)]
    if job == "year":
        return [write_shop(directory / "shop", 800, 50_000, count, 800, rng)]
    rows = shops.simulate_rows("square_root", count, rng, label_noise=0.05)
    if job == "spanish":
        rows = ([str(cell).replace(".", ",") for cell in row] for row in rows)
        shops.write_table(path, rows, delimiter=";")
    elif job in ("decide", "unlabelled"):
        shops.write_table(path, (row[:-1] for row in rows), shops.HEADER[:-1])
    elif job == "wide":
        header = ["product", *(f"x{k}" for k in range(60)), "reorder"]
        shops.write_table(path, generate_wide_rows(count, rng), header)
    else:
        shops.write_table(path, rows)
    past = shops.write_table(
        directory / "past.csv", shops.simulate_rows("square_root", 300, rng, label_noise=0.05)
    )
    return {
        "decide": [past, "--decide", path],
        "ask": [path, "--ask", "120", "50", "20"],
        "wide": [path, "--target", "reorder"],
        "hidden": [path, "--hidden", "8"],
    }.get(job, [path])


def measure_process(arguments):
    """Seconds and peak megabytes of one Python process."""
    start = time.perf_counter()
    command = [sys.executable, "-W", "ignore", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def measure_program(script, arguments, directory, is_confirming):
    """Measure one run. Before a confirmation, restore the edited sheet and the filed ones."""
    output_directory = directory / script.stem
    output_directory.mkdir(exist_ok=True)
    if is_confirming:
        shutil.copytree(directory / "edited", output_directory, dirs_exist_ok=True)
        (directory / "shop" / "decisiones" / "2026-09-30.csv").unlink(missing_ok=True)
    options = ["--confirm"] * (is_confirming and script.stem == "perceptron_reponer")
    return measure_process([script, *arguments, "--out", output_directory, *options])


def compare_job(job, count, directory):
    with ProcessPoolExecutor(1) as pool:  # a child's peak memory would include this process's
        arguments = pool.submit(prepare_job, job, count, directory).result()
    baseline = directory / "baseline.py"
    command = ["git", "show", f"{BASELINE_COMMIT}:perceptron_reponer.py"]
    baseline.write_bytes(subprocess.check_output(command, cwd=ROOT))
    scripts = [ROOT / "perceptron_reponer.py", baseline, ROOT / "tests" / "peer.py"]
    rounds = [
        [measure_program(script, arguments, directory, job == "confirm") for script in scripts]
        for _ in range(5 if count <= 50_000 else 3)
    ]
    ours, old, peer = ([median(values) for values in zip(*runs)] for runs in zip(*rounds))
    print(
        f"{job:11}{count:10,}{ours[0]:8.2f}{peer[0]:8.2f}{peer[0] / ours[0]:8.1f}"
        f"{old[0] / ours[0]:11.2f}{ours[1]:6.0f}{peer[1]:9.0f}",
        flush=True,
    )


def main(jobs):
    print("job              size  ours s  peer s  x peer x baseline    MB  peer MB")
    for job, _, size in (text.partition("=") for text in jobs):
        for count in [int(size)] if size else SIZES[job]:
            with tempfile.TemporaryDirectory() as temp_directory:
                compare_job(job, count, Path(temp_directory))


if __name__ == "__main__":
    main(sys.argv[1:] or SIZES)
