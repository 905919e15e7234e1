"""Wrong decisions, beside scikit-learn. Run: python -m tests.bench_accuracy [DIRECTORY]

The simulated shops need nothing. DIRECTORY holds the outside tables named in tests/README.md.
"""

import csv
import itertools
import math
import random
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from string import ascii_lowercase

import numpy as np
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression

import perceptron_reponer as pr
from tests import examples, shops
from tests.support import build_decisions, read_shop

SEEDS = range(100, 120)
FRESH = 4000
PEERS = {
    "forest": (lambda: RandomForestClassifier(random_state=0), np.asarray),
    "boosted": (lambda: HistGradientBoostingClassifier(random_state=0), np.asarray),
    "logistic": (LogisticRegression, np.log1p),
}


def fit_policy(history, seed=pr.SEMILLA):
    return pr.fit_reorder_policy(pr.select_after_change_point(history), pr.Hyperparameters(seed))


def build_context(history):
    return pr.build_planning_context(history, history, fit_policy(history), None)


def predict_rows(fit, rows, task=pr.CLASSIFICATION):
    return np.array(pr.predict_targets(task, fit.model, list(zip(*rows))))


def create_rng(policy_name, *parameters):
    letter = ascii_lowercase[list(shops.POLICIES).index(policy_name)]
    return random.Random(" ".join(map(str, [letter, *parameters])))


def predict_with_peers(training_rows, labels, fresh):
    for model, transform in PEERS.values():
        if len(set(labels)) == 1:
            yield np.full(len(fresh), labels[0])
        else:
            yield model().fit(transform(training_rows), labels).predict(transform(fresh))


def score_simulated_shop(shop, seed):
    """Percent wrong for each model, then the printed figure less what fresh noisy rows give."""
    rng = create_rng(shop, seed)
    past = list(shops.simulate_rows(shop, 300, rng, label_noise=0.05))
    training_rows, fresh, noisy = (
        np.array([row[1:] for row in rows])
        for rows in (
            past,
            shops.simulate_rows(shop, FRESH, rng),
            shops.simulate_rows(shop, FRESH, rng, 0.05),
        )
    )
    learned = fit_policy(build_decisions(past)).best
    answers = [predict_rows(learned, fresh[:, :3].tolist())]
    answers += predict_with_peers(training_rows[:, :3], training_rows[:, 3], fresh[:, :3])
    gap = (
        np.mean(predict_rows(learned, noisy[:, :3].tolist()) != noisy[:, 3])
        - learned.validation_error
    )
    return 100 * np.array([*(np.mean(a != fresh[:, 3]) for a in answers), gap, abs(gap)])


def score_order_list(shop, size, seed):
    """Percent of the selling products left to check, and of the firm decisions that are wrong."""
    rng = create_rng(shop, size, seed)
    past = build_decisions(shops.simulate_rows(shop, size, rng, label_noise=0.05))
    new = {f"New {row[0]}": row for row in shops.simulate_rows(shop, 500, rng) if row[1]}
    week = [pr.Decision(pr.Product(name, *row[1:4], key=name)) for name, row in new.items()]
    lines = pr.plan_order(week, {}, build_context(past))
    firm = [line for line in lines if line.status != "check"]
    wrong = fmean((line.status == "reorder") != new[line.product.name][4] for line in firm)
    return 100 - 100 * len(firm) / len(lines), 100 * wrong


def report_simulated_shops():
    print("% wrong     ours  forest boosted logistic | validation error: mean gap, mean |gap|")
    results = {
        s: np.mean([score_simulated_shop(s, seed) for seed in SEEDS], 0) for s in shops.POLICIES
    }
    results["mean"] = np.mean(list(results.values()), 0)
    for shop, row in results.items():
        print(f"{shop:20}" + "".join(f"{value:8.1f}" for value in row))
    print("the list, by past decisions: % to check and % of firm decisions wrong, shop by shop")
    for size in (0, 12, 30, 100, 300):
        means = [
            np.mean([score_order_list(s, size, seed) for seed in SEEDS], 0) for s in shops.POLICIES
        ]
        print(f"{size:4}", *(f"{a:4.1f}/{b:4.1f}" for a, b in [*means, np.mean(means, 0)]))
    noise = (
        shops.simulate_rows("baseline", 300, random.Random(seed), label_noise=0.5)
        for seed in range(200)
    )
    trusted = sum(not fit_policy(build_decisions(rows)).best.validation_failure for rows in noise)
    print(f"random labels: trusted in {trusted} of 200 tables")
    points = list(examples.generate_points(100_000, random.Random(2)))
    kind, learned = fit_table(Path("datos/recta.csv"), "side")
    wrong = predict_rows(learned, [p[:2] for p in points], kind) != [p[2] > 0 for p in points]
    print(f"recta.csv: {wrong.mean():.2%} of fresh points wrong")


def score_site(past, later):
    """For each later row: every model's miss, then whether each quantity is within a quarter."""
    context = build_context(past)
    training_rows, fresh = (
        np.array(pr.build_features(pr.list_products(rows))).T for rows in (past, later)
    )
    answers = list(predict_with_peers(training_rows, [row.reorder for row in past], fresh))
    answers.append([stock < sales / 30 * (lead_time + 7) for sales, stock, lead_time in fresh])
    sizes = np.array([row.order_quantity for row in past])
    guesses = [math.nan] * len(later)
    if sizes.any():
        forest = RandomForestRegressor(random_state=0).fit(
            training_rows[sizes > 0], sizes[sizes > 0]
        )
        guesses = forest.predict(fresh)
    for row, guess, *others in zip(later, guesses, *answers):
        [line] = pr.plan_order([pr.Decision(row.product)], {}, context)
        ours = 0.5 if line.status == "check" else (line.status == "reorder") != row.reorder
        close = [math.nan] * 2
        if line.order_quantity > 0 and row.order_quantity:
            close = [
                abs(size - row.order_quantity) <= row.order_quantity / 4
                for size in (line.order_quantity, guess)
            ]
        yield ours, *(other != row.reorder for other in others), *close


def report_clinics(path, directory):
    """Each site learns alone from 2016 to 2018, and decides each row of 2019."""
    sites, results = defaultdict(list), []
    header, *rows = csv.reader(path.read_text("utf-8").splitlines())
    for row in rows:
        sites[row[0]].append(row)
    for rows in sites.values():
        answered = [[*row, int(float(row[-1]) > 0)] for row in rows]
        table = shops.write_table(directory / "site.csv", answered, [*header, "reorder"])
        history = pr.select_labeled_rows(read_shop(table, "--lead-time", 30).product_rows)
        past = [row for row in history if row.product.date.year < 2019]
        if past and (later := history[len(past) :]):
            results.append(list(score_site(past, later)))
    means = 100 * np.nanmean(np.array(sum(results, []), float), 0)
    print(f"{path.name}: {len(results)} sites, {sum(map(len, results))} decisions")
    names = ["% wrong: ours", *PEERS, "textbook", "| % within a quarter: ours", "forest"]
    print(*(f"{name} {mean:.1f}" for name, mean in zip(names, means)))


def fit_table(path, target, seed=pr.SEMILLA, hidden_unit_count=0):
    table = pr.read_feature_table(path, pr.ReadOptions(), [], target)
    results = pr.combine_feature_tables([table])
    dataset, _ = pr.build_table_dataset(results)
    parameters = pr.Hyperparameters(seed, hidden_unit_count=hidden_unit_count)
    return results.presenter, pr.fit_table_model(results, dataset, [], parameters)


def report_public_tables(data):
    """Each figure for the default seed, then its range over seeds 0 to 9."""
    days = list(itertools.product(*[(0, 1)] * 4, range(5, 11)))
    sold = [examples.calculate_lemonade_sales(*day) for day in days]
    roles = ["--column=stock=national_inv", "--column=reorder=went_on_backorder"]
    backorders = pr.select_labeled_rows(read_shop(data / "backorders.csv", *roles).product_rows)
    sonar = (data / "sonar.csv").read_text().split()[0].split(",")[-1]

    def calculate_lemonade_rmse(seed):
        kind, learned = fit_table(data / "lemons.csv", "NumberSold", seed, 100)
        return math.dist(predict_rows(learned, days, kind), sold) / math.sqrt(len(days))

    def calculate_accuracy(name, target, seed):
        return 100 - 100 * fit_table(data / name, target, seed)[1].validation_error

    for name, measure in {
        "backorders, % right": lambda seed: (
            100 - 100 * fit_policy(backorders, seed).best.validation_error
        ),
        "sonar, % right": lambda seed: calculate_accuracy("sonar.csv", sonar, seed),
        "banknote, % right": lambda seed: calculate_accuracy("banknote.csv", "forged", seed),
        "lemons, RMSE over the 96 days": calculate_lemonade_rmse,
    }.items():
        figures = list(map(measure, range(10)))
        print(f"{name}: {figures[pr.SEMILLA]:.1f} ({min(figures):.1f} to {max(figures):.1f})")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        for table in ("clinics-unseen.csv", "clinics.csv"):
            with tempfile.TemporaryDirectory() as scratch:
                report_clinics(Path(sys.argv[1], table), Path(scratch))
        report_public_tables(Path(sys.argv[1]))
    report_simulated_shops()
