"""The update rules, against independent implementations."""

import copy
import doctest
import math
import random
import re

import perceptron_reponer as pr
from tests import shops
from tests.support import CliTestCase


def load_tests(loader, tests, pattern):
    tests.addTests(doctest.DocTestSuite(pr))
    return tests


def train_reference_perceptron(rows, seed, rate, epochs):
    """The textbook perceptron, written without any of the module's code."""
    scaled = [[0.0, 0.0, 0.0, row[3]] for row in rows]
    for k in range(3):
        low, high = min(row[k] for row in rows), max(row[k] for row in rows)
        for row, new in zip(rows, scaled):
            new[k] = (row[k] - low) / (high - low) if high > low else 0.0
    rng = random.Random(seed)
    w1, w2, w3, bias = (rng.uniform(-1, 1) for _ in range(4))
    history = []
    for _ in range(epochs):
        rng.shuffle(scaled)
        history.append(0)
        for x1, x2, x3, label in scaled:
            error = label - (w1 * x1 + w2 * x2 + w3 * x3 + bias > 0)
            history[-1] += error != 0
            w1, w2, w3 = w1 + rate * error * x1, w2 + rate * error * x2, w3 + rate * error * x3
            bias += rate * error
    return [w1, w2, w3, bias], history


def run_network(hidden, output, inputs):
    """A network's sum and the values that reach its last neuron."""
    sums = [sum(w * x for w, x in zip(neuron, inputs)) for neuron in zip(*hidden)]
    reach = [max(0, value) for value in sums] + [1] if hidden else inputs
    return sum(w * x for w, x in zip(output, reach)), reach


def calculate_loss(hidden, output, inputs, target, yes_no):
    total, _ = run_network(hidden, output, inputs)
    return math.log(1 + math.exp(total)) - target * total if yes_no else (total - target) ** 2 / 2


class PerceptronTests(CliTestCase):
    def test_training_matches_the_reference_perceptron(self):
        rng = random.Random(1)
        for _ in range(60):
            top = rng.choice([1, 40])  # a top of 1 makes the lead time constant
            rows = [
                (rng.randint(0, 500), rng.randint(-5, 500), rng.randint(1, top), rng.randint(0, 1))
                for _ in range(rng.randint(2, 40))
            ]
            seed, rate, epochs = rng.randrange(999), rng.choice([0.01, 0.1, 2]), rng.randint(1, 40)
            *columns, labels = zip(*rows)
            settings = pr.Hyperparameters(seed, rate, epochs)
            rule = pr.fit_perceptron(settings, [0, 0, 0], pr.Dataset(columns, labels, rows))
            self.assertEqual(
                (rule.weights, rule.epoch_errors),
                train_reference_perceptron(rows, seed, rate, epochs),
            )

    def test_small_tables_get_the_reference_perceptron_through_the_command_line(self):
        rng, inseparable_count = random.Random(3), 0
        for _ in range(80):
            policy_name, label_noise = rng.choice(list(shops.POLICIES)), rng.choice([0, 0.3])
            rows = list(shops.simulate_rows(policy_name, rng.randint(2, 29), rng, label_noise))
            rows[:2] = [(*row[:4], label) for row, label in zip(rows, [0, 1])]
            seed, rate = rng.randrange(999), rng.choice([0.001, 0.01, 0.1, 3])
            epoch_count = rng.choice([1, 2, 7, 30, 100])
            table = [(*row, rng.choice(["", 50])) for row in rows]
            path = shops.write_table(self.temp_directory / "t.csv", table, [*shops.HEADER, "min"])
            options = ["--seed", seed, "--rate", rate, "--epochs", epoch_count]
            result = self.assert_run_succeeds(path, *options, *rng.choice([[], ["--scale=plain"]]))
            expected, _ = train_reference_perceptron(
                [row[1:] for row in rows], seed, rate, epoch_count
            )
            manifest = self.snapshot_outputs()["comprobacion.txt"].decode()
            actual = re.findall(r"(?:weight of \w+|bias) = (.*)", manifest)
            self.assertEqual(list(map(float, actual)), expected)
            has_errors = f"Hits: {len(rows)} of" not in result.stdout
            self.assertEqual("ended with errors. More epochs may help" in result.stdout, has_errors)
            inseparable_count += has_errors and epoch_count == 100
        self.assertGreater(inseparable_count, 3)

    def test_backpropagation_matches_the_numerical_gradient(self):
        rng = random.Random(2)
        for units, yes_no in [(0, False), (1, True), (5, True), (5, False)] * 5:
            inputs = [rng.uniform(-2, 2), 0.0, rng.uniform(-2, 2), 1.0]
            hidden = [[rng.uniform(-1, 1) for _ in range(units)] for _ in inputs if units]
            output = [rng.uniform(-1, 1) for _ in range(units + 1 if units else 4)]
            target, reach = rng.randint(0, 1), run_network(hidden, output, inputs)[1]
            *new_hidden, new_output = after = copy.deepcopy([*hidden, output])
            kind = pr.BinaryClassification() if yes_no else pr.Regression()
            pr.apply_gradient_step(kind, new_hidden, new_output, inputs, target, 0.1)
            for weights, moved in zip([*hidden, output], after):
                length = sum(x * x for x in (reach if weights is output else inputs))
                for k, weight in enumerate(weights):
                    losses = []
                    for step in (1e-6, -1e-6, 0):
                        weights[k] = weight + step
                        losses.append(calculate_loss(hidden, output, inputs, target, yes_no))
                    slope = (losses[0] - losses[1]) / 2e-6
                    self.assertAlmostEqual(moved[k] - weight, -0.1 * slope / length, places=7)
