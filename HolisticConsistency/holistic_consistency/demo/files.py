"""Where the bundled model and scans are."""

from pathlib import Path

MODEL_NAME = "demo"
MODEL_FOLDER = Path(__file__).with_name("model")
LEFT_SCAN = Path(__file__).with_name("scans") / "colin27_left.nii.gz"
RIGHT_SCAN = LEFT_SCAN.with_name("colin27_right.nii.gz")
