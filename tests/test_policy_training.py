"""Training and validating the reorder policy on simulated inventories."""

import html
import random
import re
from statistics import fmean

import perceptron_reponer as pr
from tests import shops
from tests.support import (
    DATA_DIRECTORY,
    HEADER,
    SAMPLE_PATH,
    CliTestCase,
    build_decisions,
    read_shop,
)


def fit_policy(rows):
    return pr.fit_reorder_policy(build_decisions(rows), pr.Hyperparameters()).best


def calculate_error_rate(learned, rows):
    _, *inputs, labels = zip(*rows)
    return fmean(
        (s > 0) != label for s, label in zip(learned.model.calculate_scores(inputs), labels)
    )


class PolicyTrainingTests(CliTestCase):
    def write_labeled_history(self, label, count=200):
        rows = [
            (*row[:4], int(label(*row[1:4])))
            for row in shops.simulate_rows("baseline", count, random.Random(1))
        ]
        return shops.write_table(self.temp_directory / "past.csv", rows)

    def read_formula(self):
        """Return the report's last formula, which is that of the predictions."""
        report = self.snapshot_outputs()["informe.html"].decode()
        return html.unescape(re.findall("Reorder when (.*?)</p>", report)[-1])

    def test_each_policy_is_learned_with_an_unbiased_score(self):
        gaps = []
        for policy_name in shops.POLICIES:
            learned = fit_policy(shops.simulate_rows(policy_name, 300, random.Random(1), 0.05))
            fresh = shops.simulate_rows(policy_name, 2000, random.Random(2))
            self.assertLess(
                calculate_error_rate(learned, fresh),
                0.1 if policy_name == "noisy" else 0.04,
                policy_name,
            )
            noisy = shops.simulate_rows(policy_name, 2000, random.Random(3), 0.05)
            gaps.append(calculate_error_rate(learned, noisy) - learned.validation_error)
        self.assertLess(abs(fmean(gaps)), 0.02)

    def test_simplest_adequate_model_is_selected(self):
        for policy_name, options, phrase in [
            ("lead_time_multiple", [], "This is the simpler rule"),
            ("baseline", [], "This is the textbook rule"),
            ("linear", [], "This is the perceptron's rule"),
            ("lead_time_multiple", ["--scale", "plain"], "The thermal perceptron is used"),
            ("lead_time_multiple", ["--scale", "log"], "have logarithmic scaling"),
        ]:
            self.assert_run_succeeds(self.write_history(policy_name, label_noise=0), *options)
            self.assertIn(phrase.encode(), self.snapshot_outputs()["informe.html"], policy_name)

    def test_safety_days_are_recovered(self):
        result = self.assert_run_succeeds(
            self.write_labeled_history(
                lambda sales, stock, lead: stock < sales / 30 * (lead + 20), 600
            )
        )
        margin = re.search(r"monthly_sales / 30 × \(supplier_lead_time \+ (.*)\)", result.stdout)[1]
        self.assertAlmostEqual(float(margin), 20, delta=0.5)

    def test_stock_floor_is_fitted_only_where_present(self):
        self.assertIn(
            "whatever it sells, reorder when stock < 9.5",
            self.assert_run_succeeds(self.write_history("stock_floor")).stdout,
        )
        self.assertNotIn(
            "whatever it sells",
            self.assert_run_succeeds(self.write_history("lead_time_multiple")).stdout,
        )

    def test_printed_formula_reproduces_the_predictions(self):
        for policy_name, scale in [
            ["lead_time_multiple", "auto"],
            ["baseline", "log"],
            ["linear", "auto"],
            ["slow_movers", "auto"],
        ]:
            self.assert_run_succeeds(path := self.write_history(policy_name), "--scale", scale)
            formula = self.read_formula()
            code = formula.replace("×", "*").replace("·", "*").replace("^", "**")
            actual = [
                eval(code, dict(zip(pr.ENTRADAS, row[1:]))) for row in self.parse_input_rows(path)
            ]
            made = [row["predicted"] == "1" for row in self.read_output_rows("predicciones.csv")]
            self.assertLessEqual(sum(a != b for a, b in zip(actual, made)), 1, formula)

    def test_random_labels_are_not_trusted(self):
        for seed in range(8):
            result = self.assert_run_succeeds(
                self.write_history("baseline", 40 + 30 * seed, label_noise=0.5, seed=seed)
            )
            self.assertIn("not to be trusted", result.stdout)
        self.assertIn(
            "deserves trust", self.assert_run_succeeds(self.write_history("baseline")).stdout
        )

    def test_trust_requires_thirty_decisions(self):
        self.assertIn(
            "fewer than 30 rows",
            self.assert_run_succeeds(self.write_history("baseline", 29, label_noise=0)).stdout,
        )
        self.assertIn(
            "deserves trust",
            self.assert_run_succeeds(self.write_history("baseline", 30, label_noise=0)).stdout,
        )

    def test_non_monotonic_model_is_not_trusted(self):
        for label in (lambda _, stock, __: stock > 30, lambda sales, stock, _: stock * sales < 700):
            self.assertIn(
                "points backwards",
                self.assert_run_succeeds(self.write_labeled_history(label)).stdout,
            )

    def test_model_worse_than_the_baseline_is_not_trusted(self):
        result = self.assert_run_succeeds(self.write_history("baseline"), "--scale", "plain")
        self.assertIn("the textbook rule matches you better", result.stdout)

    def test_high_error_model_is_called_rough(self):
        result = self.assert_run_succeeds(
            self.write_history("lead_time_multiple", 600, label_noise=0.3)
        )
        self.assertIn(
            "is used, but is rough: it differs from you on about 1 product in 3.", result.stdout
        )

    def split_folds(self, rows):
        data = pr.build_dataset(rows)
        validation_set, splits = pr.split_group_folds(data, data, pr.Hyperparameters())
        return [
            ({data.groups[k] for k in a}, [validation_set.groups[k] for k in b]) for a, b in splits
        ]

    def test_no_group_is_on_both_sides_of_a_fold(self):
        splits = self.split_folds(read_shop(DATA_DIRECTORY / "historial.csv").product_rows)
        self.assertEqual([training_rows & set(new) for training_rows, new in splits], [set()] * 5)
        self.assertEqual(sum(len(new) for _, new in splits), 416)

    def test_every_group_is_validated_when_groups_are_few(self):
        rows = [(f"P{k % 10}", k, k, 9, k % 2) for k in range(5000)]
        self.assertEqual(
            len({name for _, new in self.split_folds(build_decisions(rows)) for name in new}), 10
        )

    def test_undecided_rows_do_not_affect_training(self):
        path, weights = self.write_history("linear"), set()
        for table in (path, self.write_file(path.read_text() + "Giant,999999,5,300,\n")):
            self.assert_run_succeeds(table)
            weights.add(re.search(rb"weights.*", self.snapshot_outputs()["comprobacion.txt"])[0])
        self.assertEqual(len(weights), 1)

    def test_single_class_with_nothing_to_decide_is_an_error(self):
        self.assert_run_fails(
            [self.write_file(HEADER + "A,1,2,3,1\nB,4,5,6,1\n")], "both answers", "only one"
        )
        self.assert_run_fails(
            [self.write_file(HEADER + "A,1,2,,1\nB,4,5,,0\n")], "no such rows", "--lead-time"
        )

    def test_sampling_keeps_the_rare_class(self):
        rows = list(shops.simulate_rows("baseline", 20_000, random.Random(1)))
        rows = [(*row[:4], int(row[1] > 800)) for row in rows]
        learned = fit_policy(rows)
        self.assertLess(fmean(row[4] for row in rows), 0.01)
        self.assertGreaterEqual(sum(learned.training_set.targets), 100)
        self.assertLess(calculate_error_rate(learned, rows), fmean(row[4] for row in rows) / 3)
        self.assert_run_succeeds(shops.write_table(self.temp_directory / "big.csv", rows))
        self.assertRegex(
            self.snapshot_outputs()["informe.html"], rb"seeded sample of 2,\d+ of 20,000"
        )
        self.assertEqual(len(self.read_output_rows("predicciones.csv")), 20_000)

    def test_single_product_is_not_trusted(self):
        rows = "".join(f"Nail,30,{k},10,{int(k < 7)}\n" for k in range(40))
        self.assertIn(
            "a single product", self.assert_run_succeeds(self.write_file(HEADER + rows)).stdout
        )

    def test_small_table_supports_log_scaling(self):
        self.assertIn(
            "have logarithmic scaling.",
            self.assert_run_succeeds(SAMPLE_PATH, "--scale", "log").unwrapped_stdout,
        )

    def test_constant_log_feature_is_omitted_from_the_formula(self):
        path = self.write_file(HEADER + "A,0,1,3,1\nB,-3,9,4,0\nC,-1,2,5,1\n")
        self.assert_run_succeeds(path, "--scale", "log")
        self.assertNotIn("monthly", self.read_formula())

    def test_learning_rate_affects_the_thermal_perceptron(self):
        path, formulas = self.write_history("linear"), set()
        for rate in (0.01, 0.1, 1):
            result = self.assert_run_succeeds(path, "--scale", "plain", "--rate", rate)
            self.assertIn(b"The thermal perceptron", self.snapshot_outputs()["informe.html"])
            formulas.add(re.search("Reorder when.*", result.stdout)[0])
        self.assertEqual(len(formulas), 3)
