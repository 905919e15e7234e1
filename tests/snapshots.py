"""Whole console outputs and reports, which catch any unintended change in wording or layout.

After an intended change, run: python -m tests.snapshots
"""

import contextlib
import io
import tempfile
from pathlib import Path

import perceptron_reponer as pr
from tests.support import DATA_DIRECTORY, SAMPLE_PATH

DIRECTORY = Path(__file__).with_name("expected")
COMMANDS = {
    "first_run": [SAMPLE_PATH],
    "shop": [DATA_DIRECTORY / "tienda"],
    "history": [DATA_DIRECTORY / "historial.csv", "--decide", DATA_DIRECTORY / "esta_semana.csv"],
    "boundary": [DATA_DIRECTORY / "recta.csv", "--target", "side"],
    "regression": [DATA_DIRECTORY / "limonada.csv", "--target", "NumberSold"],
    "hidden_layer": [SAMPLE_PATH, "--hidden", "3"],
}


def capture_outputs(name, argv):
    """Return the console text and the report of one run, by snapshot file name."""
    stdout = io.StringIO()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        with contextlib.redirect_stdout(stdout):
            pr.main([*map(str, argv), "--out", "salida"])
        report = Path("salida", "informe.html").read_text("utf-8").partition("</style>")[2]
        console = stdout.getvalue().replace(str(Path("salida", "semana.csv").absolute()), "SHEET")
    today = str(pr.get_modification_date(DATA_DIRECTORY / "esta_semana.csv"))
    report = report.replace(today, "TODAY") if "--decide" in argv else report
    return {f"{name}.txt": console, f"{name}.html": report}


def write_snapshots():
    for name, argv in COMMANDS.items():
        for file_name, text in capture_outputs(name, argv).items():
            (DIRECTORY / file_name).write_text(text, "utf-8", newline="\n")


if __name__ == "__main__":
    write_snapshots()
