"""The same jobs in pandas + scikit-learn, for the speed benchmark.

Read, min-max, train for 30 epochs, train again to check, validate in 5 folds, write predictions.
Rows without an answer also get an order list, with the textbook's reorder points. Given a folder,
it first sums the ticket lines and joins the files, and also writes the week's sheet.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Perceptron
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MinMaxScaler

INPUTS = ["monthly_sales", "stock", "supplier_lead_time"]
SHOPIFY = {"Created at": "date", "Lineitem sku": "code", "Lineitem quantity": "quantity"}


def build_model(hidden):
    if not hidden:
        return Perceptron(max_iter=30, tol=None, eta0=0.1, random_state=7)
    from sklearn.neural_network import MLPClassifier

    return MLPClassifier((hidden,), max_iter=30, random_state=7)


def read_directory(directory):
    """The past decisions, and this week's products with their sales and lead times."""
    expected = {*SHOPIFY, *SHOPIFY.values()}
    lines = pd.read_csv(directory / "ventas.csv", usecols=lambda name: name in expected)
    lines = lines.rename(columns=SHOPIFY)
    days = pd.to_datetime(lines.date).dt.normalize()
    ages = (days.max() - days).dt.days
    sales = (lines.quantity * 0.5 ** (ages / 30)).groupby(lines.code).sum()
    sales *= 30 / (0.5 ** (np.arange(ages.max() + 1) / 30)).sum()
    week = pd.read_csv(directory / "productos.csv").merge(
        pd.read_csv(directory / "proveedores.csv")
    )
    week["monthly_sales"] = week.code.map(sales).fillna(0).round(2)
    past = pd.concat(map(pd.read_csv, sorted((directory / "decisiones").glob("*.csv"))))
    past["reorder"] = (past.order_quantity > 0).astype(int)
    return past[["product", *INPUTS, "reorder"]], week


def write_order(table, out, sheet):
    order = table.copy() if sheet else table[table.predicted == 1].copy()
    daily, pack = order.monthly_sales / 30, order.get("pack", 1)
    order["days_of_cover"] = (order.stock / daily).round(1)
    order["reorder_point"] = (daily * (order.supplier_lead_time + 7)).round(2)
    packs = np.ceil((order.reorder_point + 30 * daily - order.stock) / pack)
    order["order_quantity"] = packs * pack * order.predicted
    order = order.iloc[(order.days_of_cover - order.supplier_lead_time).to_numpy().argsort()]
    order[order.predicted == 1].to_csv(out / "peer_order.csv", index=False)
    if sheet:
        order.to_csv(out / "peer_week.csv", index=False)


def main():
    parser = argparse.ArgumentParser()
    for name in ("file", "--out", "--decide", "--target"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--hidden", type=int)
    parser.add_argument("--ask", type=float, nargs="+")
    options = parser.parse_args()
    spanish = {"sep": ";", "decimal": ","} if "spanish" in options.file.name else {}
    if options.file.is_dir():
        table, week = read_directory(options.file)
    else:
        table = pd.read_csv(options.file, **spanish)
        week = pd.read_csv(options.decide) if options.decide else None
    if "reorder" not in table:
        point = table.monthly_sales / 30 * (table.supplier_lead_time + 7)
        table["predicted"] = (table.stock < point).astype(int)
        write_order(table, options.out, False)
    else:
        inputs, labels = list(table.columns[1:-1]), table.reorder
        scaler = MinMaxScaler().fit(table[inputs].to_numpy())
        scaled = scaler.transform(table[inputs].to_numpy())
        model = build_model(options.hidden).fit(scaled, labels)
        print(cross_val_score(build_model(options.hidden), scaled, labels, cv=5).mean())
        if options.ask:
            return print(model.predict(scaler.transform([options.ask])))
        again = build_model(options.hidden).fit(scaled, labels)
        print((again.predict(scaled) == model.predict(scaled)).all())
        if week is not None:
            table = pd.concat([table, week])
            scaled = scaler.transform(table[inputs].to_numpy())
        table["predicted"] = model.predict(scaled)
        table["hit"] = (table.predicted == table.reorder).astype(int)
        if week is not None:
            write_order(table[table.reorder.isna()], options.out, options.file.is_dir())
    columns = [name for name in ("product", "reorder", "predicted", "hit") if name in table]
    table[columns].to_csv(options.out / "peer.csv", index=False, **spanish)


if __name__ == "__main__":
    main()
