from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes text, an array or a number of rows, into an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def write(path, content):
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
        elif path.suffix == ".txt":
            np.savetxt(path, content)
        else:
            np.save(path, np.ones((content, 3)) if isinstance(content, int) else content)
        return path

    return write
