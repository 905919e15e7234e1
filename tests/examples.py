"""Generate the simulated tables in datos/. Run: python -m tests.examples"""

import itertools
import random
from pathlib import Path

from tests.shops import generate_sales_lines, write_table

# A hardware shop's shelves: a kind of product, its variants, its supplier's usual days.
PRODUCT_FAMILIES = [
    ("Wood screw", ["1/2 in", "3/4 in", "1 in", "2 in", "3 in"], ["zinc", "brass", "black"], 8),
    ("Hex bolt", ["M5", "M6", "M8", "M10", "M12"], ["zinc", "stainless", "galvanised"], 12),
    ("Washer", ["M5", "M6", "M8", "M10", "M12"], ["flat", "spring", "rubber"], 12),
    ("PVC", ["pipe", "elbow", "tee", "cap", "valve"], ["1/2 in", "3/4 in", "1 in"], 10),
    ("Paint", ["white", "black", "gray", "blue", "red"], ["1 qt", "1 gal", "5 gal"], 23),
    ("Copper wire", ["10 AWG", "12 AWG", "14 AWG"], ["red", "black", "white", "green"], 17),
    ("LED bulb", ["5 W", "9 W", "12 W", "18 W"], ["warm", "cool", "daylight"], 35),
    ("Sandpaper", ["60 grit", "80 grit", "120 grit", "220 grit"], ["sheet", "disc", "belt"], 21),
    ("Drill bit", ["3 mm", "5 mm", "6 mm", "8 mm", "10 mm"], ["wood", "metal", "masonry"], 28),
    ("Paintbrush", ["1 in", "2 in", "3 in", "4 in", "6 in"], ["bristle", "nylon", "foam"], 14),
    ("Tape", ["masking", "duct", "insulating", "thread"], ["narrow", "medium", "wide"], 7),
    ("Padlock", ["20 mm", "30 mm", "40 mm", "50 mm", "60 mm"], ["brass", "steel", "coded"], 40),
    ("Nail", ["1 in", "2 in", "3 in", "4 in"], ["common", "finishing", "roofing", "concrete"], 13),
    ("Hinge", ["2 in", "3 in", "4 in", "5 in"], ["brass", "steel", "black"], 6),
    ("Mortar", ["gray", "white", "quick-set", "tile"], ["5 kg", "10 kg", "25 kg"], 3),
]
SUPPLIERS = {"Local depot": 7, "City wholesaler": 14, "Importer": 30}
LEMONADE_HEADER = ["Weekend", "Sunny", "Warm", "BigSign", "Price", "NumberSold"]


def generate_catalogue(rng):
    """Each product's name, usual monthly sales and lead time."""
    return [
        (f"{kind} {first} {second}", rng.lognormvariate(3.4, 1.1), days + rng.randint(-1, 3))
        for kind, firsts, seconds, days in PRODUCT_FAMILIES
        for first, second in itertools.product(firsts, seconds)
    ]


def generate_stock_rows(products, rng, typical_days):
    for name, usual, lead in products:
        sales = max(1, round(usual * rng.lognormvariate(0, 0.15)))
        stock = round(sales / 30 * typical_days * rng.lognormvariate(0, 0.8))
        on_order = 10 * round(sales / 10) if stock < sales and rng.random() < 0.15 else 0
        yield [name, sales, stock, on_order, lead]


def simulate_decision(row, rng):
    """Reorder under 1.5 lead times of sales, or under 5 units, with 3% label noise."""
    _, sales, stock, on_order, lead = row
    return int((stock + on_order < max(5, 1.5 * sales / 30 * lead)) != (rng.random() < 0.03))


def generate_points(count, rng):
    for _ in range(count):
        x, y = round(rng.uniform(-250, 250), 2), round(rng.uniform(-250, 250), 2)
        yield x, y, 1 if y > 0.5 * x + 10 else -1


def calculate_lemonade_sales(weekend, sunny, warm, sign, price):
    sold = (5 * sunny + int(500 / price)) * 1.3**sign * 2**warm * 1.25**sunny
    return int(sold) if weekend else 0


def write_example_shop(directory, rng):
    """A stock export, four months of ticket lines, and each supplier's days."""
    directory.mkdir(exist_ok=True)
    chosen = sorted(rng.sample(generate_catalogue(rng), 60))
    items = [(f"F{100 + 7 * k}", name, usual) for k, (name, usual, _) in enumerate(chosen)]
    lines, stock = list(generate_sales_lines(items, 2400, 120, rng)), []
    for (code, name, _), (*_, days) in zip(items, chosen):
        monthly = sum(line[4] for line in lines if line[2] == code) / 4
        supplier = min(SUPPLIERS, key=lambda name: abs(SUPPLIERS[name] - days))
        pack = rng.choice([1, 6, 12] if monthly > 12 else [1, 1, 6])
        cost, on_hand = rng.lognormvariate(0.7, 0.8), monthly * rng.lognormvariate(0.1, 0.8)
        stock.append((code, name, round(on_hand), supplier, f"{cost:.2f}", pack))
    header = ["code", "product", "stock", "supplier", "unit_cost", "pack"]
    write_table(directory / "productos.csv", stock, header)
    write_table(directory / "ventas.csv", lines, ["ticket", "date", "code", "product", "quantity"])
    write_table(
        directory / "proveedores.csv", SUPPLIERS.items(), ["supplier", "supplier_lead_time"]
    )


def generate_examples(directory):
    write_example_shop(directory / "tienda", random.Random(2))
    rng = random.Random(1)
    header = ["product", "monthly_sales", "stock", "on_order", "supplier_lead_time"]
    products = generate_catalogue(rng)
    history = [
        [*row, simulate_decision(row, rng)] for row in generate_stock_rows(products * 2, rng, 28)
    ]
    write_table(directory / "historial.csv", history, [*header, "reorder"])
    week = list(generate_stock_rows(products, rng, 55))
    week[40][2] = ""  # a shelf that nobody counted
    write_table(directory / "esta_semana.csv", week, header)

    write_table(directory / "recta.csv", generate_points(2000, rng), ["x", "y", "side"])
    pairs = [(rng.randint(1, 100), rng.randint(1, 100)) for _ in range(1001)]
    write_table(directory / "suma.csv", [(a, b, a + b) for a, b in pairs], ["a", "b", "sum"])
    days = [
        (int(day % 7 > 4), *(rng.randint(0, 1) for _ in range(3)), rng.randint(5, 10))
        for day in range(365)
    ]
    write_table(
        directory / "limonada.csv",
        [(*d, calculate_lemonade_sales(*d)) for d in days],
        LEMONADE_HEADER,
    )


if __name__ == "__main__":
    generate_examples(Path(__file__).parent.parent / "datos")
