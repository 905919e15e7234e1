"""What a user sees after swapping rows or editing a constant, and running again."""

import os
import random
import re
import shutil

from tests import shops
from tests.support import DATA_DIRECTORY, HEADER, SAMPLE_PATH, SCRIPT_PATH, CliTestCase

SAMPLE_TEXT = SAMPLE_PATH.read_text("utf-8")
SWAPPED_TEXT = SAMPLE_TEXT.replace("120,50,20,1", "120,300,20,0")
WEIGHT_PATTERN = r"(?m)^  (?:weight of \w+|bias) = (\S+?)(?: \(was (\S+)\))?:"


class WeightComparisonTests(CliTestCase):
    def read_weights(self, text, *options):
        """Return each weight as printed, with its earlier value or an empty string."""
        stdout = self.assert_run_succeeds(self.write_file(text), *options).stdout
        return re.findall(WEIGHT_PATTERN, stdout)

    def test_changed_weights_show_their_earlier_values(self):
        original = [value for value, _ in self.read_weights(SAMPLE_TEXT)]
        self.assertEqual(original, ["0.25", "-0.74", "0.28", "-0.06"])
        swapped = self.read_weights(SWAPPED_TEXT)
        expected = [old * (old != new) for old, (new, _) in zip(original, swapped)]
        self.assertEqual([earlier for _, earlier in swapped], expected)
        self.assertGreater(len(set(expected)), 2)
        self.assertEqual(self.read_weights(SWAPPED_TEXT), [(new, "") for new, _ in swapped])

    def test_files_do_not_depend_on_the_earlier_run(self):
        self.read_weights(SAMPLE_TEXT)
        self.read_weights(SWAPPED_TEXT)
        after_swap = self.snapshot_outputs()
        shutil.rmtree(self.output_directory)
        self.read_weights(SWAPPED_TEXT)
        self.assertEqual(self.snapshot_outputs(), after_swap)

    def test_damaged_or_older_manifest_gives_no_comparison(self):
        path = self.output_directory / "comprobacion.txt"
        for corrupt in (
            lambda content: content.replace(b"stock: -0.74", b"stock: -0.99"),
            lambda content: content[:600],
            lambda content: b"\xff\xfe\0",
            lambda content: b"perceptron_reponer 4.0.0\nweight of stock = -0.7\n",
        ):
            self.read_weights(SAMPLE_TEXT)
            path.write_bytes(corrupt(path.read_bytes()))
            self.assertEqual([earlier for _, earlier in self.read_weights(SWAPPED_TEXT)], [""] * 4)

    def test_comparison_requires_the_same_columns(self):
        self.read_weights("a,y\n1,2\n2,4\n3,6\n", "--target", "y")
        weights = self.read_weights("a,y\n1,3\n2,6\n3,9\n", "--target", "y")
        self.assertEqual(weights[0], ("3.00", "2.00"))
        weights = self.read_weights("a,b,y\n1,1,5\n2,0,10\n3,7,15\n", "--target", "y")
        self.assertEqual([earlier for _, earlier in weights], [""] * 3)

    def test_repeated_runs_keep_one_draft_for_a_date(self):
        for attempt in range(8):
            path = self.write_file(f"{SAMPLE_TEXT}New {attempt},30,{attempt},10,\n")
            os.utime(path, (0, 1_800_000_000))
            previous_sheet = self.snapshot_outputs().get("semana.csv")
            self.assert_run_succeeds(path)
        drafts = [path.read_bytes() for path in self.output_directory.glob("semana-*")]
        self.assertEqual(drafts, [previous_sheet])

    def test_edited_draft_is_not_replaced_by_a_later_one(self):
        sheet_path = self.output_directory / "semana.csv"
        for attempt in range(4):
            self.assert_run_succeeds(self.write_file(f"{HEADER}New,30,{attempt},3,\n"))
            if not attempt:
                sheet_path.write_bytes(edited := sheet_path.read_bytes().replace(b",40,", b",7,"))
        drafts = [path.read_bytes() for path in self.output_directory.glob("semana-2*")]
        self.assertEqual((len(drafts), edited in drafts), (2, True))


class ExplanationTests(CliTestCase):
    def run_table(self, text, *options):
        return self.assert_run_succeeds(self.write_file(text), *options).unwrapped_stdout

    def test_smaller_rate_learns_more_slowly(self):
        stdout = self.run_table(SAMPLE_TEXT, "--rate", 0.01, "--epochs", 200)
        self.assertGreater(int(re.search(r"Epoch (\d+)/200 · errors 0", stdout)[1]), 30)
        self.assertNotIn("thermal", stdout + self.run_table(SAMPLE_TEXT, "--epochs", 1))

    def test_thermal_perceptron_is_announced_with_its_reason(self):
        for row_count, expected in [(29, 0), (30, 1)]:
            result = self.assert_run_succeeds(self.write_history("baseline", row_count, 0.3))
            sentence = "thermal perceptron is used, because the classic one did not learn every"
            self.assertEqual(result.stdout.count(sentence), expected)
        rng = random.Random(0)
        rows = [
            (x, y, int(x + y > 100)) for x, y in zip(*[rng.sample(range(100), 40) for _ in "xy"])
        ]
        path = shops.write_table(self.temp_directory / "t.csv", rows, "xyz")
        stdout = self.assert_run_succeeds(path, "--target", "z", "--epochs", 300).stdout
        self.assertIn("is used, because it scored better than the classic one", stdout)

    def test_seed_sensitivity_is_reported_only_for_small_unsettled_tables(self):
        sentence = "So few rows do not settle the weights"
        self.assertIn(sentence, self.run_table(SAMPLE_TEXT))
        self.assertNotIn(sentence, self.run_table(f"{HEADER}A,9,1,3,1\nB,9,50,3,0\n"))
        path = self.write_history("baseline", 30, 0.5)
        self.assertNotIn(sentence, self.assert_run_succeeds(path).stdout)

    def test_weight_with_the_wrong_sign_is_reported_at_any_size(self):
        self.assertNotIn("backwards", self.run_table(SAMPLE_TEXT))
        for row_count in (12, 200):
            rows = shops.simulate_rows("baseline", row_count, random.Random(1))
            rows = [(*row[:4], 1 - row[4]) for row in rows]
            path = shops.write_table(self.temp_directory / "t.csv", rows)
            stdout = self.assert_run_succeeds(path).stdout
            reported = re.findall(r"The weight of (\w+) points backwards: .* to (\w+)", stdout)
            weights = [float(value) for value, _ in re.findall(WEIGHT_PATTERN, stdout)]
            directions = zip(shops.HEADER[1:4], ["reordering", "waiting", "reordering"])
            expected = [pair for pair, w, s in zip(directions, weights, [1, -1, 1]) if w * s < 0]
            self.assertEqual(reported, expected)
            self.assertIn(("stock", "waiting"), reported)

    def test_constant_column_gets_no_reading(self):
        for row_count in (12, 200):
            rows = [f"P{n},{10 + n % 7},{n},5,{int(n < 6)}\n" for n in range(row_count)]
            stdout = self.run_table(HEADER + "".join(rows))
            self.assertRegex(stdout, r"supplier_lead_time = [^:]+: this column is constant")
            self.assertNotIn("supplier_lead_time points backwards", stdout)

    def test_console_names_the_source_of_the_predictions(self):
        prefix = "predicciones.csv holds the answers of "
        self.assertIn(f"{prefix}the perceptron.", self.run_table(SAMPLE_TEXT))
        self.assertIn(f"{prefix}the perceptron.", self.run_table(SAMPLE_TEXT, "--target", "stock"))
        self.assertIn(f"{prefix}the textbook rule.", self.run_table(f"{HEADER}A,9,1,3,\n"))
        for policy_name, name in [("baseline", "textbook"), ("lead_time_multiple", "simpler")]:
            stdout = self.assert_run_succeeds(self.write_history(policy_name)).stdout
            hits = [row["hit"] for row in self.read_output_rows("predicciones.csv")].count("1")
            self.assertIn(f"{prefix}the {name} rule, with hits on {hits} of 300 rows.", stdout)

    def test_products_that_the_perceptron_decides_differently_are_listed(self):
        # The perceptron reorders below 0.336 × sales + 7.166 × lead time - 53.5.
        rows = "Fast,400,120,4,\nSlow,15,40,25,\nEmpty,90,0,10,\nFull,30,400,5,\n"
        stdout = self.run_table(SAMPLE_TEXT + rows)
        table = "product perceptron order Fast wait reorder Slow reorder wait WHAT TO ORDER"
        self.assertIn(f"WHERE THE PERCEPTRON AND THE ORDER DIFFER {table}", stdout)
        self.assertNotIn("DIFFER", self.run_table(SAMPLE_TEXT + "Empty,90,0,10,\n"))

    def test_with_nothing_to_decide_no_order_is_mentioned(self):
        for path in (SAMPLE_PATH, DATA_DIRECTORY / "historial.csv"):
            stdout = self.assert_run_succeeds(path).stdout
            report = self.snapshot_outputs()["informe.html"].decode().split("</style>")[1]
            self.assertNotRegex(stdout + report, r"(?i)(?<!on )\borders?\b")
            headings = re.findall("<h2>(.*?)[:<]", report)[:3]
            expected = ["What each input does in the perceptron", "Training"]
            self.assertEqual(headings, [*expected, "The perceptron's decision boundary"])

    def test_good_score_on_too_few_rows_is_not_called_guessing(self):
        rows = [f"P{n},30,{900 if n >= 3 else 1},10,{int(n < 4)}\n" for n in range(30)]
        rows[3] = "P3,30,1,10,0\n"
        rows[4] = "P4,30,1,10,1\n"
        rows[5] = "P5,30,900,10,1\n"
        stdout = self.run_table(HEADER + "".join(rows))
        self.assertIn("it scores well, but 30 rows are too few to be sure", stdout)
        for policy_name in ("baseline", "linear"):
            self.assertNotIn(
                "clearly", self.assert_run_succeeds(self.write_history(policy_name)).stdout
            )

    def test_single_class_asks_for_the_other(self):
        for answer in (0, 1):
            text = f"{HEADER}A,9,2,3,{answer}\nB,5,7,3,{answer}\n"
            self.assert_run_fails([self.write_file(text)], "the other answer is needed")
            expected = f"decision is a {answer}. The other answer is needed: add rows with a"
            self.assertIn(f"{expected} {1 - answer}.", self.run_table(text + "C,9,1,3,\n"))


class ConstantTests(CliTestCase):
    def run_edited_script(self, name, value):
        source = re.sub(rf"(?m)^{name} = \S+", f"{name} = {value}", SCRIPT_PATH.read_text("utf-8"))
        return self.run_subprocess(SAMPLE_PATH, script=self.write_file(source, "edited.py"))

    def test_invalid_constant_is_named(self):
        for name, value, phrase in [
            ("TASA", "0", "must be a number from"),
            ("TASA", "0,5", "with a point"),
            ("TASA", "'fast'", "must be a number"),
            ("EPOCAS", "0", "whole number from 1 to 100000"),
            ("EPOCAS", "1.000", "whole number"),
            ("SEMILLA", "1.5", "whole number"),
            ("SEMILLA", "None", "whole number"),
        ]:
            result = self.run_edited_script(name, value)
            self.assertEqual(result.exit_code, 2)
            self.assertRegex(result.stderr, f"(?s)^{name} = .*{phrase}")

    def test_syntax_error_in_the_rate_shows_the_remedy(self):
        self.assertIn("Write 0.05, not 0,05", self.run_edited_script("TASA", "0,05").stderr)

    def test_valid_constant_equals_its_option(self):
        for name, option, value in [("TASA", "--rate", "1.1250"), ("EPOCAS", "--epochs", "3")]:
            edited = re.findall(WEIGHT_PATTERN, self.run_edited_script(name, value).stdout)
            stdout = self.assert_run_succeeds(SAMPLE_PATH, option, value).stdout
            self.assertEqual(re.findall(WEIGHT_PATTERN, stdout), [(new, "") for new, _ in edited])
