"""--target, --inputs and --hidden: the three example tables, and edge cases."""

import itertools
import math
import random
import re
from statistics import fmean

from tests import examples, shops
from tests.support import DATA_DIRECTORY, CliTestCase

XOR = "a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n"


class TableTrainingTests(CliTestCase):
    def run_query(self, *argv):
        return re.fullmatch(
            r"Answer: (\S+) .*", self.assert_run_succeeds(*argv).stdout.splitlines()[-1]
        )[1]

    def run_and_read_predictions(self, header, rows, *argv):
        result = self.assert_run_succeeds(
            *argv, "--decide", shops.write_table(self.temp_directory / "new.csv", rows, header)
        )
        return result, [
            float(row["predicted"])
            for row in self.read_output_rows("predicciones.csv")[-len(rows) :]
        ]

    def test_example_tables_match_their_generator(self):
        examples.generate_examples(self.temp_directory)
        for path in self.temp_directory.rglob("*.csv"):
            self.assertEqual(
                path.read_text(),
                (DATA_DIRECTORY / path.relative_to(self.temp_directory)).read_text(),
            )

    def test_linear_boundary_is_learned(self):
        points = [(-7, 9, 1), (3, 1, -1), *examples.generate_points(10_000, random.Random(9))]
        result, actual = self.run_and_read_predictions(
            "xyz", points, DATA_DIRECTORY / "recta.csv", "--target", "side"
        )
        self.assertEqual(actual[:2], [1, -1])
        self.assertLessEqual(fmean(a != point[2] for a, point in zip(actual, points)), 0.004)
        self.assertAlmostEqual(
            float(re.search(r"y > 0\.50·x \+ (.*)", result.stdout)[1]), 10, delta=1
        )
        self.assertNotIn("pedido.csv", self.snapshot_outputs())

    def test_addition_is_learned(self):
        arguments = [DATA_DIRECTORY / "suma.csv", "--target", "sum"]
        for a, b in [(10, 20), (5, 7.9), (1000, -3)]:
            self.assertAlmostEqual(
                float(self.run_query(*arguments, "--ask", a, b)), a + b, delta=1e-6
            )
        self.assertIn("sum = 1.00·a + 1.00·b\n", self.assert_run_succeeds(*arguments).stdout)
        self.assertEqual(list(self.read_output_rows("predicciones.csv")[0])[-1], "error")
        result = self.run_subprocess(*arguments, "--ask", input="ten\n10\n2,5\n")
        self.assertRegex(result.stdout, r"(?s)^a: a: b: .*\nAnswer: 12.5 \(sum\)\n$")
        self.assertEqual(self.run_subprocess(*arguments, "--ask", input="").exit_code, 1)

    def test_hidden_layer_predicts_lemonade_sales(self):
        days = list(itertools.product(*[(0, 1)] * 4, range(5, 11)))
        arguments = [DATA_DIRECTORY / "limonada.csv", "--target", "NumberSold", "--hidden", 100]
        result, actual = self.run_and_read_predictions(
            examples.LEMONADE_HEADER[:-1], days, *arguments
        )
        sold = [examples.calculate_lemonade_sales(*day) for day in days]
        self.assertLess(math.dist(actual, sold) / math.sqrt(96), 4.2)
        shares = {
            name: int(share) for name, share in re.findall(r"(\w+) matters (\d+)%", result.stdout)
        }
        self.assertEqual(max(shares, key=shares.get), "Weekend")

    def test_xor_requires_a_hidden_layer(self):
        path = self.write_file(XOR)
        self.assertIn(
            "straight boundary is not enough",
            self.assert_run_succeeds(path, "--target", "y").stdout,
        )
        for seed in range(3):
            result = self.assert_run_succeeds(path, "--target", "y", "--hidden", 8, "--seed", seed)
            self.assertIn("Hits: 4 of 4", result.stdout)

    def test_divergent_rate_gives_an_error(self):
        for rate, hidden in itertools.product([2, 50, 1e9], [[], ["--hidden", 8]]):
            with self.subTest(rate=rate, hidden=hidden):
                arguments = [DATA_DIRECTORY / "limonada.csv", "--target", "NumberSold", *hidden]
                self.assert_run_fails([*arguments, "--rate", rate], "Training diverged")

    def test_class_labels_keep_their_spelling_and_text_names_rows(self):
        path = self.write_file(
            "size,who,kind,shop\n1,Ana,Roca,x\n2,Eva,roca,x\n9,Leo,=Mina,x\n10,Paz,,x\n"
        )
        self.assert_run_succeeds(path, "--target", "Kind")
        rows = [list(row.values()) for row in self.read_output_rows("predicciones.csv")]
        self.assertEqual(rows[1::2], [["Eva", "Roca", "Roca", "1"], ["Paz", "", "'=Mina", ""]])

    def test_inputs_option_selects_and_orders_features(self):
        path = self.write_file("a,b,c,y\n1,2,3,4\n5,6,7,9\n")
        lines = self.assert_run_succeeds(
            path, "--target", "y", "--inputs", "c", "a"
        ).stdout.splitlines()
        self.assertEqual(lines[1:3], ["  row  c  a  y", "  1    3  1  4"])

    def write_table(self, header, rows):
        return shops.write_table(self.temp_directory / "table.csv", rows, header.split())

    def test_duplicate_rows_earn_no_trust(self):
        for seed in range(6):
            rng = random.Random(seed)
            rows = [[*(rng.random() for _ in range(20)), k % 2] for k in range(20)]
            named = [[f"r{k}", *row] for k, row in enumerate(rows * 5)]
            path = self.write_table(f"name {' '.join(f'x{k}' for k in range(20))} y", named)
            self.assertIn(
                "not to be trusted", self.assert_run_succeeds(path, "--target", "y").stdout
            )

    def test_row_id_column_is_not_a_feature(self):
        rng = random.Random(1)
        for header, step in [("id", 1), ("customer_id", 7), ("Nº", 1), ("anything", 1)]:
            rows = [(500 + k * step, round(rng.random(), 4), int(k > 50)) for k in range(100)]
            result = self.assert_run_succeeds(
                self.write_table(f"{header} x y", rows), "--target", "y"
            )
            self.assertIn("not to be trusted", result.stdout)
            self.assertNotIn(f"weight of {header}", result.stdout)
            self.assertEqual(self.read_output_rows("predicciones.csv")[0]["product"], "500")

    def test_consecutive_feature_stays_a_feature(self):
        path = self.write_table("a b s", [(k, k * k % 17, k + k * k % 17) for k in range(1, 60)])
        self.assertEqual(self.run_query(path, "--target", "s", "--ask", 10, 20), "30")

    def test_negative_feature_gets_no_logarithm(self):
        rng = random.Random(2)
        for coldest in (-15, 0):  # with 0, only the case to answer is negative
            pairs = [(rng.lognormvariate(4, 1.3), rng.randint(coldest, 30)) for _ in range(200)]
            path = self.write_table("b t y", [(b, t, 20 * math.log(b) + t) for b, t in pairs])
            actual = float(self.run_query(path, "--target", "y", "--ask", 100, -10))
            self.assertAlmostEqual(actual, 20 * math.log(100) - 10, delta=1)

    def test_outlier_row_is_named_and_excluded(self):
        rng = random.Random(3)
        pairs = [(rng.randint(1, 100), rng.randint(1, 100)) for _ in range(100)]
        for typo in [(99999, 37, 55), (18, 37, 55000), (18, -3700, 55)]:
            path = self.write_table("a b s", [typo, *((a, b, a + b) for a, b in pairs)])
            result = self.assert_run_succeeds(path, "--target", "s", "--ask", 100, 100)
            self.assertIn("far from the rest: row 1\nAnswer: 200 (s)", result.stdout)

    def test_total_is_an_ordinary_row_name(self):
        self.assert_run_succeeds(
            self.write_file("kind,x,y\nPartial,1,2\nTotal,2,4\nNone,3,6\n"), "--target", "y"
        )
        self.assertEqual(self.read_output_rows("predicciones.csv")[1]["product"], "Total")

    def test_untrainable_tables_give_their_cause(self):
        for text, options, phrase in [
            ("a,y\n1,red\n2,green\n3,blue", [], "three or more classes: red, green, blue"),
            ("a,y\n1,5\n2,5", [], "only one"),
            ("a,y\n1,5\n2,6\n3,x\n4,8", [], 'line 4, column "y"'),
            ("a,b,y\n1,1,5\n2,x,6\n3,3,7", [], 'line 3, column "b"'),
            ("a,b,y\n1,$1,5\n2,$2,6", [], "currency"),
            ("a,z\n1,5", [], 'header "y"'),
            ("a,y\nx,5", [], "At least 1"),
            (XOR, ["--inputs", "a", "y"], "twice"),
        ]:
            with self.subTest(text):
                self.assert_run_fails([self.write_file(text), "--target", "y", *options], phrase)
