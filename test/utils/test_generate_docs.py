import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "utils/generate_docs.py"


def generate(folder, *flags):
    return subprocess.run(
        [sys.executable, SCRIPT, "--docs", folder, *flags],
        capture_output=True,
        text=True,
        check=False,
    )


def test_pages_show_the_schema_and_check_names_a_stale_one(tmp_path):
    assert generate(tmp_path).returncode == 0
    gather = (tmp_path / "ops.md").read_text().split("### `gather`\n")[1].split("###")[0]
    assert "Opsets: ios15, ios16, ios17." in gather
    assert "| `batch_dims` | const scalar | int32 | default `0`, from ios16 |" in gather

    (tmp_path / "passes.md").write_text("stale")
    result = generate(tmp_path, "--check")
    assert result.returncode == 1
    assert "passes.md is out of date" in result.stderr
    assert "ops.md" not in result.stderr
    assert (tmp_path / "passes.md").read_text() == "stale"
