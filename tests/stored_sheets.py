"""Six weeks of a simulated shop, with the sheets that earlier releases wrote for it.

The directory `stored` is written by: python -m tests.stored_sheets [VERSION ...]
(it needs the git history)
"""

import csv
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests import shops
from tests.support import ROOT, SCRIPT_PATH, get_date

STORED = Path(__file__).with_name("stored")
RELEASES = {
    "version-2": "78723dd",
    "version-3": "f1ff2d9",
    "version-4": None,
}  # None is the working copy
LAYOUTS, WEEKS, PRODUCTS = ("tickets", "totals"), 6, 8


def write_exports(directory, week, layout, products=PRODUCTS):
    """Save the exports of a week. Half of the products hardly move."""
    rng, today = random.Random(1), get_date(7 * week - 25)
    days = [get_date(k) for k in range(-121, 7 * week - 24)]
    lines = [
        (d, f"P{k}", rng.randint(1, 4))
        for d in days
        for k in range(products)
        if k % 2 or d.day == 1
    ]
    if layout == "totals":
        totals = Counter()
        for when, code, units in lines:
            totals[f"{when:%Y-%m}", code] += units
        lines = [(*key, units) for key, units in totals.items() if key[0] < f"{today:%Y-%m}"]
    shops.write_table(directory / "ventas.csv", lines, ["date", "code", "quantity"])
    stock = [(f"P{k}", (9 * k - 17 * week * (k % 2)) % 90, 10, today) for k in range(products)]
    shops.write_table(directory / "productos.csv", stock, ["code", "stock", "lead time", "date"])


def write_sheets(commit, layout, target, products=PRODUCTS):
    """Follow the routine with an earlier release, raising the first quantity of each sheet."""
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        shop, script = Path(scratch), Path(scratch, "release.py")
        show = ["git", "show", f"{commit}:perceptron_reponer.py"]
        script.write_bytes(
            subprocess.check_output(show, cwd=ROOT) if commit else SCRIPT_PATH.read_bytes()
        )
        (shop / "decisiones").mkdir()
        for week in range(WEEKS):
            write_exports(shop, week, layout, products)
            subprocess.check_output([sys.executable, script, shop, "--out", shop / "salida"])
            rows = list(csv.reader((shop / "salida/semana.csv").read_text("utf-8").splitlines()))
            rows[1][rows[0].index("order_quantity")] = 100 + week
            for directory in (shop / "decisiones", target):
                shops.write_table(directory / f"week-{week}.csv", rows[1:], rows[0])


if __name__ == "__main__":
    for release in sys.argv[1:] or RELEASES:
        for layout in LAYOUTS:
            write_sheets(RELEASES[release], layout, STORED / f"{release}-{layout}")
