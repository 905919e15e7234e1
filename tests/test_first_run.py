"""The default run from a fresh directory, and its reproducibility."""

import hashlib
import random
import shutil
from unittest import mock

import perceptron_reponer as pr
from tests.support import (
    DATA_DIRECTORY,
    SAMPLE_PATH,
    SCRIPT_PATH,
    CliTestCase,
    copy_directory,
)

LINES = """TRAINING: 30 epochs, rate 0.10, seed 7
  Epoch 1/30 · errors 7
  Epoch 2/30 · errors 5
  Epoch 3/30 · errors 4
  Epoch 4/30 · errors 2
  Epoch 6/30 · errors 0
"""


class FirstRunTests(CliTestCase):
    def test_fresh_copy_gives_the_expected_output_from_any_directory(self):
        copy = self.temp_directory / "copy"
        copy_directory(DATA_DIRECTORY, copy / "datos")
        script = shutil.copy(SCRIPT_PATH, copy)
        for start in (copy, self.temp_directory):
            result = self.run_subprocess(script=script, cwd=start)
            self.assertEqual(result.exit_code, 0)
            self.assertIn(LINES, result.stdout)
            self.assertRegex(
                result.stdout, "\n  weight of monthly_sales = 0.25: .*toward reordering"
            )
            self.assertRegex(
                result.stdout, "\n  weight of stock = -0.74: .*strongly toward waiting"
            )
            self.assertIn("\n  weight of supplier_lead_time = 0.28: ", result.stdout)
            self.assertIn("\n  bias = -0.06: ", result.stdout)
            self.assertIn("\nHits: 12 of 12\n", result.stdout)
            self.assertIn("\nCheck (same seed, same result): TIES\n", result.stdout)
            self.assertEqual(len(list((copy / "salida").iterdir())), 5)
            shutil.rmtree(copy / "salida")
        self.assertFalse(self.output_directory.exists())

    def test_missing_table_error_shows_an_example(self):
        result = self.run_subprocess(script=shutil.copy(SCRIPT_PATH, self.temp_directory))
        self.assertEqual(result.exit_code, 1)
        self.assertIn("product,monthly_sales,stock,supplier_lead_time,reorder", result.stderr)

    def test_output_files_and_checksums(self):
        self.assert_run_succeeds(SAMPLE_PATH)
        files = self.snapshot_outputs()
        start = "\ufeffproduct,expected,predicted,hit\r\nGray cement 50 kg,1,1,1\r\n"
        self.assertTrue(files["predicciones.csv"].decode().startswith(start))
        self.assertEqual(files["pedido.csv"].count(b"\n"), 1)
        for content in (SAMPLE_PATH.read_bytes(), files["predicciones.csv"]):
            self.assertIn(hashlib.sha256(content).hexdigest().encode(), files["comprobacion.txt"])
        self.assertRegex(files["comprobacion.txt"].decode(), r"(?s)-0\.7\d{12}.*TIES")

    def test_changed_row_or_hyperparameter_changes_the_weights(self):
        swapped = self.write_file(SAMPLE_PATH.read_text().replace("120,50,20,1", "120,300,20,0"))
        weights = set()
        for argv in (
            [SAMPLE_PATH],
            [swapped],
            *([SAMPLE_PATH, k, 2] for k in ("--seed", "--rate", "--epochs")),
        ):
            weights.add(self.assert_run_succeeds(*argv).stdout.split("weight of stock")[1][:9])
        self.assertEqual(len(weights), 5)

    def test_invalid_option_values_are_usage_errors(self):
        for option, invalid_values in {
            "--rate": ["0", "-1", "nan", "inf", "x"],
            "--epochs": ["0", "1.5", "1,000", "999999999"],
            "--seed": ["x"],
            "--hidden": ["-1"],
            "--cover": ["-3", "1,000", "1.000"],
            "--lead-time": ["nan", "1,200"],
            "--column": ["stock", "price=x"],
            "--encoding": ["nope", "hex"],
            "--inputs": ["stock"],
            "--sales-days": ["0"],
            "--dates": ["ymd"],
            "--decimal": ["dot"],
        }.items():
            for value in invalid_values:
                with self.subTest(option=option, value=value):
                    self.assert_run_fails([SAMPLE_PATH, option, value], "usage:", exit_code=2)

    def test_determinism_check_detects_different_weights(self):
        seeds = iter(range(999))
        with mock.patch.object(pr, "Random", lambda _: random.Random(next(seeds))):
            self.assert_run_fails([SAMPLE_PATH], "Check (same seed, same result): DIFFERS")

    def test_outputs_are_identical_across_hash_seeds(self):
        for argv in (
            [SAMPLE_PATH],
            [DATA_DIRECTORY / "tienda"],
            [
                self.write_history("stock_floor", 2500),
                "--decide",
                DATA_DIRECTORY / "esta_semana.csv",
            ],
            [
                DATA_DIRECTORY / "limonada.csv",
                "--target",
                "NumberSold",
                "--hidden",
                4,
                "--epochs",
                5,
            ],
        ):
            results = []
            shutil.rmtree(self.output_directory, ignore_errors=True)
            for hash_seed in "012":
                self.assertEqual(
                    self.run_subprocess(*argv, env={"PYTHONHASHSEED": hash_seed}).exit_code, 0
                )
                results.append(self.snapshot_outputs())
            self.assertEqual(results, [results[0]] * 3)
