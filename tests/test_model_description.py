"""The perceptron is always shown, and exactly one rule is stated as ordering."""

import math
import random
import re

from tests import shops
from tests.support import DATA_DIRECTORY, HEADER, SAMPLE_PATH, CliTestCase

WEIGHT = r"weight of \w+ = (\S+)\n  its range, (\S+) to (\S+), is 0 to 1(?:.* plus (\S+))?"


class ModelDescriptionTests(CliTestCase):
    def read_manifest(self):
        return self.snapshot_outputs()["comprobacion.txt"].decode()

    def count_hits_from_manifest(self, rows):
        """The hits that the recorded weights give, worked out without the program."""
        inputs, hits = re.findall(WEIGHT, self.read_manifest()), 0
        bias = float(re.search("bias = (.*)", self.read_manifest())[1])
        floor = re.search(r"any stock below (\S+) as", self.read_manifest())
        for _, *values, label in rows:
            total = bias
            for value, (weight, low, high, offset) in zip(values, inputs):
                figures = value, float(low), float(high)
                x, low, high = (math.log(v + float(offset)) if offset else v for v in figures)
                total += float(weight) * (x - low) / (high - low)
            hits += (total > 0 or bool(floor and values[1] < float(floor[1]))) == label
        return hits

    def test_epochs_weights_and_hits_are_the_perceptrons_at_any_size(self):
        for count in (12, 21, 60, 5000):
            for policy_name in ("lead_time_multiple", "baseline", "stock_floor"):
                with self.subTest(count=count, policy_name=policy_name):
                    out = self.assert_run_succeeds(
                        path := self.write_history(policy_name, count)
                    ).stdout
                    self.assertIn(len(re.findall(r"Epoch \d+/30 · errors", out)), range(1, 6))
                    shown = re.findall(r"(?:weight of \w+|bias) = ([-\d.]+)", out)
                    exact = re.findall(r"(?:weight of \w+|bias) = (.*)", self.read_manifest())
                    self.assertEqual(shown, [f"{float(weight):z.2f}" for weight in exact])
                    self.assertEqual(len(shown), 4)
                    hits = self.count_hits_from_manifest(self.parse_input_rows(path))
                    self.assertIn(f"\nHits: {hits} of {count}\n", out)
                    self.assertEqual(out.count("THE RULE THAT"), "yet:" not in out)
                    self.assertLessEqual(out.count("Reorder when"), 1)

    def test_stated_rule_is_the_one_that_orders(self):
        rows = "A,120,50,20,1\nB,30,900,5,0\nC,200,500,20,1\nD,10,800,3,0\nE,120,60,20,\n"
        self.assertEqual(
            self.run_and_read_order(self.write_file(HEADER + rows))["E"]["reorder_point"], "108"
        )
        self.assertEqual(re.findall(r"reorder below (\d+)", self.last_result.stdout), ["108"])
        self.assertIn("it learned from fewer than 30 rows", self.last_result.stdout)
        self.assertIn(
            "predicciones.csv holds the answers of the perceptron", self.last_result.stdout
        )
        titles = re.findall("<h2>(.*rule.*)</h2>", self.snapshot_outputs()["informe.html"].decode())
        self.assertEqual(titles, ["The rule that orders"])

    def test_simpler_model_states_why_it_was_selected(self):
        result = self.assert_run_succeeds(DATA_DIRECTORY / "historial.csv")
        self.assertIn(
            "because the perceptron does little or no better",
            result.unwrapped_stdout,
        )
        self.assertIn("holds the answers of the simpler rule", result.stdout)

    def test_log_model_is_described_by_its_reorder_points(self):
        out = self.assert_run_succeeds(
            past := self.write_history("lead_time_multiple", label_noise=0), "--scale", "log"
        ).stdout
        self.assertNotIn("Reorder when", out)
        self.assertIn(b"Reorder when (stock + ", self.snapshot_outputs()["informe.html"])
        lead, sales, units = re.search(
            r"month +(\d+)-day.*\n(?:.*\n){3} +(\d+) +(\d+)", out
        ).groups()
        actual = self.assert_run_succeeds(past, "--scale", "log", "--ask", sales, 0, lead).stdout
        self.assertEqual(math.ceil(float(re.search(r"point is (.*)\.", actual)[1])), int(units))

    def test_stock_floor_is_shown_with_the_examples(self):
        out = self.assert_run_succeeds(
            self.write_history("stock_floor", label_noise=0), "--scale", "log"
        ).stdout  # this buyer's is 10
        self.assertNotIn("Reorder when", out)
        self.assertIn("And whatever it sells, reorder when stock < 9.5\n", out)

    def test_non_monotonic_model_has_no_formula(self):
        for count in (12, 200):
            rows = [
                (*row[:4], 1 - row[4])
                for row in shops.simulate_rows("baseline", count, random.Random(1))
            ]
            self.assert_run_succeeds(shops.write_table(self.temp_directory / "past.csv", rows))
            formulas = re.findall(
                "Reorder when (.*)</p>", self.snapshot_outputs()["informe.html"].decode()
            )
            self.assertEqual(formulas, [])
            self.assertIn(b"The weighted sum of each row", self.snapshot_outputs()["informe.html"])

    def test_manifest_is_human_readable(self):
        self.assert_run_succeeds(
            SAMPLE_PATH, "--cover", 20, "--seed", 3, "--column", "stock=stock", "--dates", "dmy"
        )
        options = "--cover 20\n--column stock=stock\n--dates dmy\n--seed 3\n"
        self.assertIn(
            f"SET\n{options}\nTRAINING: 30 epochs, rate 0.10, seed 3\n", self.read_manifest()
        )
        ranges = [found[1:3] for found in re.findall(WEIGHT, self.read_manifest())]
        self.assertEqual(ranges, [("15", "420"), ("10", "410"), ("4", "25")])
        for options in ([], ["--hidden", 2], ["--target", "stock", "--hidden", 2]):
            self.assert_run_succeeds(SAMPLE_PATH, *options)
            self.assertNotRegex(self.read_manifest(), r"[][{}]|\w\(|\w=|nan")
            self.assertNotIn(str(self.temp_directory), self.read_manifest())
