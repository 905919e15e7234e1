"""Outputs are replaced atomically, and input beyond a limit is rejected."""

import os
import select
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path
from unittest import mock

from tests.support import (
    DATA_DIRECTORY,
    HEADER,
    SAMPLE_PATH,
    SCRIPT_PATH,
    TIMEOUT_SECONDS,
    CliTestCase,
    make_failing,
)

WEEK = [
    DATA_DIRECTORY / "historial.csv",
    "--decide",
    DATA_DIRECTORY / "esta_semana.csv",
    "--epochs",
    2,
]


class AtomicOutputTests(CliTestCase):
    """`assert_run_fails` checks that no output changed, hidden files included."""

    def setUp(self):
        super().setUp()
        self.assert_run_succeeds(SAMPLE_PATH)

    def test_invalid_input_keeps_the_outputs(self):
        self.assert_run_fails([self.write_file(HEADER + "A,x,1,1,1")], "line 2")

    def test_write_error_keeps_the_outputs(self):
        for call_index in range(5):
            for error in (PermissionError(13, "Permission denied"), OSError(28, "No space left")):
                with mock.patch.object(
                    Path, "write_bytes", make_failing(Path.write_bytes, call_index, error, True)
                ):
                    self.assert_run_fails(WEEK, error.strerror, "--out")
        self.assert_run_fails(
            [SAMPLE_PATH, "--out", self.output_directory / "pedido.csv" / "x"], "Could not write"
        )

    def test_locked_file_keeps_the_outputs(self):
        for call_index, name in enumerate(
            ["predicciones", "pedido", "semana", "comprobacion", "informe"]
        ):
            with mock.patch(
                "os.replace", make_failing(os.replace, call_index, PermissionError(13, "In use"))
            ):
                self.assert_run_fails(WEEK, name, "close it and run again")

    def test_interrupt_at_any_step_keeps_the_outputs(self):
        (
            self.output_directory / "pedido.csv"
        ).unlink()  # one output is new, and must not stay either
        for owner, name in [(os, "replace"), (Path, "write_bytes")]:
            for call_index in range(10):
                call_or_fail = make_failing(
                    getattr(owner, name), call_index // 2, KeyboardInterrupt, call_index % 2
                )
                with mock.patch.object(owner, name, call_or_fail):
                    self.assert_run_fails(WEEK, "Stopped", exit_code=130)

    def test_input_is_never_overwritten(self):
        target_path = self.output_directory / "pedido.csv"
        target_path.write_bytes(SAMPLE_PATH.read_bytes())
        os.link(target_path, self.temp_directory / "link.csv")
        for argv in (
            [target_path],
            [SAMPLE_PATH, "--decide", target_path],
            [self.temp_directory / "link.csv"],
        ):
            self.assert_run_fails(argv, "is an input", "--out")

    def test_edited_output_is_backed_up(self):
        for name in ("semana.csv", "pedido.csv", "comprobacion.txt", "semana.csv"):
            before, edited = (
                self.snapshot_outputs(),
                (self.output_directory / name).read_bytes() + b"mine",
            )
            (self.output_directory / name).write_bytes(edited)
            self.assert_run_fails([self.write_file(HEADER + "A,x,1,1,1")], "line 2")
            result = self.assert_run_succeeds(SAMPLE_PATH)
            [copy] = self.snapshot_outputs().keys() - before.keys()
            self.assertEqual(self.snapshot_outputs(), before | {copy: edited})
            self.assertIn(f"kept as {copy}", result.stdout)
        self.assertEqual(copy, "semana-edited-2.csv")
        self.assertNotIn("kept as", self.assert_run_succeeds(*WEEK).stdout)

    def test_edit_survives_a_failed_backup(self):
        (self.output_directory / "semana.csv").write_text("mine")
        for call_index in range(6):
            with mock.patch(
                "os.replace", make_failing(os.replace, call_index, PermissionError(13, "In use"))
            ):
                self.assert_run_fails(WEEK, "In use")

    def test_sheet_used_as_input_is_unchanged_and_later_backed_up(self):
        self.assert_run_succeeds(*WEEK)
        sheet = self.output_directory / "semana.csv"
        sheet.write_bytes(edited := sheet.read_bytes().replace(b",wait,", b",later,"))
        result = self.assert_run_succeeds(
            DATA_DIRECTORY / "historial.csv", "--decide", sheet, "--epochs", 2
        )
        self.assertIn("pedido.csv, comprobacion.txt", result.stdout)
        self.assertEqual(sheet.read_bytes(), edited)
        self.assert_run_succeeds(SAMPLE_PATH)
        self.assertEqual(self.snapshot_outputs()["semana-edited-1.csv"], edited)

    def test_table_training_removes_the_earlier_order(self):
        (self.output_directory / "semana.csv").write_text("mine")
        self.assert_run_succeeds(SAMPLE_PATH, "--target", "reorder")
        left = "comprobacion.txt informe.html predicciones.csv semana-edited-1.csv"
        self.assertEqual(sorted(self.snapshot_outputs()), left.split())


@unittest.skipUnless(sys.platform == "linux", "uses Linux signals and memory limits")
class ProcessTests(CliTestCase):
    def run_with_memory_limit(self, *argv):
        import resource

        result = self.run_subprocess(
            *argv, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (300 * 10**6,) * 2)
        )
        self.assertEqual(result.exit_code, 1)
        return result.stderr

    def test_size_limits_hold_under_a_memory_limit(self):
        path = self.write_file(HEADER + "A,1,2,3,1\n" * 2_000_001)
        self.assertIn("row limit of 2,000,000", self.run_with_memory_limit(path))
        os.truncate(path, 200_000_001)
        self.assertIn("limit of 200 MB", self.run_with_memory_limit(path))
        self.assertIn(
            "limit of 200,000 characters",
            self.run_with_memory_limit(self.write_file("," * 300_000)),
        )
        self.write_file(HEADER + "A,1,2,3,1\n" * 400)
        os.truncate(path, 190_000_000)  # one last line, of zero bytes
        self.assertIn("limit of 200,000 characters", self.run_with_memory_limit(path))
        wide = self.write_file(",".join(f"x{k}" for k in range(202)) + "\n" + "1," * 202)
        self.assertIn("limit is 200", self.run_with_memory_limit(wide, "--target", "x0"))

    def test_signals_exit_without_a_traceback(self):
        for stop in (signal.SIGINT, signal.SIGTERM):
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            with subprocess.Popen(
                [sys.executable, SCRIPT_PATH, SAMPLE_PATH, "--ask"],
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                **pipes,
            ) as process:
                self.assertTrue(select.select([process.stdout], [], [], TIMEOUT_SECONDS)[0])
                process.stdout.read1()  # it has reached the first prompt
                time.sleep(0.3)  # a signal sent just after the prompt can be lost
                process.send_signal(stop)
                self.assertEqual(process.wait(TIMEOUT_SECONDS), 130)
                self.assertEqual(
                    process.stderr.read(), b"Stopped. No file was left half written.\n"
                )


class PipeTests(CliTestCase):
    def test_closed_pipe_is_silent_and_files_are_written(self):
        for option in ([], ["--help"]):
            reading, writing = os.pipe()
            os.close(reading)
            command = [
                sys.executable,
                SCRIPT_PATH,
                SAMPLE_PATH,
                "--out",
                self.output_directory,
                *option,
            ]
            done = subprocess.run(
                command, stdout=writing, stderr=subprocess.PIPE, timeout=TIMEOUT_SECONDS
            )
            os.close(writing)
            self.assertEqual(
                (done.returncode, done.stderr, len(self.snapshot_outputs())), (0, b"", 5)
            )
