"""Every reported number, against an independently calculated value."""

import math
import random
import re
from unittest import mock

import perceptron_reponer as pr
from tests import shops, snapshots
from tests.support import HEADER, CliTestCase


class ConstantModelStub:
    """A rule that gives every row the same sum, so that its scores can be counted by hand."""

    def __init__(self, total):
        self.sum_quantities = total

    def __call__(self, *arguments):
        columns = arguments[-1].features
        scales = [pr.MinMaxScaler(min(column), max(column), 0) for column in columns]
        return pr.Network(scales, [], [0.0] * len(columns) + [self.sum_quantities], [1.0])


class ReportedNumberTests(CliTestCase):
    def test_console_and_report_match_the_snapshots(self):
        for name, argv in snapshots.COMMANDS.items():
            for file_name, actual in snapshots.capture_outputs(name, argv).items():
                expected = (snapshots.DIRECTORY / file_name).read_text("utf-8")
                self.assertEqual(actual.splitlines(), expected.splitlines(), file_name)

    def test_hit_column_matches_the_hit_count(self):
        result = self.assert_run_succeeds(path := self.write_history("baseline", label_noise=0.1))
        rows = self.read_output_rows("predicciones.csv")
        self.assertEqual(
            [float(row["expected"]) for row in rows], [r[4] for r in self.parse_input_rows(path)]
        )
        hits = [str(int(row["expected"] == row["predicted"])) for row in rows]
        self.assertEqual([row["hit"] for row in rows], hits)
        self.assertGreater(hits.count("0"), 15)
        self.assertIn(f"It agrees with {hits.count('1')} of 300 past decisions.", result.stdout)

    def test_scores_with_known_label_noise(self):
        # Of 100 products, 40 are short. The buyer passes over 2 and orders 6 that are not.
        stocks = [1] * 40 + [900] * 60
        labels = [1] * 38 + [0] * 2 + [0] * 54 + [1] * 6
        rows = [(f"P{k}", 30 + k * 37 % 100, stocks[k], 10, labels[k]) for k in range(100)]
        self.assertIn(
            "It agrees with 92 of 100 past decisions.\n"
            "On validation rows: 92.0% right (100 rows). "
            "Always giving the commonest answer: 56.0% right.\n"
            "Among them: 6 missed reorders, 2 needless reorders. "
            "The textbook rule gets 92.0% right.\n"
            "  This rule deserves trust: it differs from you on about 1 product in 12.\n",
            self.assert_run_succeeds(shops.write_table(self.temp_directory / "t.csv", rows)).stdout,
        )

    def test_baseline_is_scored_separately(self):
        path = self.write_file(HEADER + "A,30,5,3,1\nB,30,50,3,1\nC,30,51,3,1\nD,30,52,3,0\n")
        with mock.patch.multiple(
            pr, fit_perceptron=ConstantModelStub(-1), fit_thermal_perceptron=ConstantModelStub(-1)
        ):
            self.assert_run_succeeds(path)
        out = self.snapshot_outputs()["informe.html"].decode()
        self.assertIn("25.0% right (4 rows). Always giving the commonest answer: 75.0% right", out)
        self.assertIn(
            "3 missed reorders, 0 needless reorders. The textbook rule gets 50.0% right", out
        )

    def test_rmse_and_residuals(self):
        path = self.write_file("x,y\n1,2\n2,8\n3,11\n4,19\n")
        with mock.patch.object(pr, "fit_sgd", ConstantModelStub(5)):
            out = self.assert_run_succeeds(path, "--target", "y").stdout
        ours, mean = math.sqrt((9 + 9 + 36 + 196) / 4), math.sqrt((64 + 4 + 1 + 81) / 4)
        self.assertIn(f"RMSE {ours:.2f} (4 rows). Guessing the mean: RMSE {mean:.2f}", out)
        errors = [row["error"] for row in self.read_output_rows("predicciones.csv")]
        self.assertEqual(errors, ["3", "-3", "-6", "-14"])

    def test_predictions_keep_three_significant_figures_of_the_error(self):
        for scale, decimals in [(1, 2), (0.01, 4), (0.0001, 6)]:  # the RMSE is 4 × scale
            rows = [(k // 2, f"{(3 * (k // 2) + (-1) ** k * 4) * scale:.6f}") for k in range(40)]
            path = shops.write_table(self.temp_directory / "t.csv", rows, "xy")
            self.assert_run_succeeds(path, "--target", "y")
            cells = [row["predicted"] for row in self.read_output_rows("predicciones.csv")]
            self.assertEqual(max(len(cell.partition(".")[2]) for cell in cells), decimals)

    def test_final_epoch_error_equals_the_noise(self):
        rng = random.Random(1)
        rows = [(k // 2, 3 * (k // 2) + (-1) ** k * 4) for k in rng.sample(range(20), 20)]
        out = self.assert_run_succeeds(
            shops.write_table(self.temp_directory / "t.csv", rows, "xy"), "--target", "y"
        ).stdout
        self.assertAlmostEqual(float(re.findall(r"· RMSE (.*)", out)[-1]), 4, delta=0.1)
        self.assertAlmostEqual(float(re.search(r"weight of x = (.*?):", out)[1]), 3, delta=0.05)

    def test_scaled_table_values(self):
        out = self.assert_run_succeeds(
            self.write_file(HEADER + "A,10,0,5,1\nB,20,80,5,0\nC,50,20,5,1\n")
        ).stdout
        scaled = [line.split()[1:] for line in out.split("SCALED")[1].splitlines()[2:5]]
        self.assertEqual(scaled, [["0.00"] * 3, ["0.25", "1.00", "0.00"], ["1.00", "0.25", "0.00"]])

    def test_disagreements_are_sorted_by_score(self):
        rows = list(shops.simulate_rows("baseline", 100, random.Random(1)))
        rows += [("Near", 30, 19, 10, 1), ("Slip", 30, 900, 10, 1)]
        self.assert_run_succeeds(shops.write_table(self.temp_directory / "t.csv", rows))
        part = self.snapshot_outputs()["informe.html"].decode().split("disagrees with most")[1]
        self.assertEqual(
            re.findall(r'<td class="text">(.*?)<', part.split("</section>")[0]), ["Slip", "Near"]
        )
