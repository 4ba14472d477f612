"""ROC and precision-recall plots."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from .._common.outputs import FolderClaim, FolderKind
from .metrics import Curve

FILES = ("roc.png", "precision-recall.png")
INCHES, DPI = 5, 150


def _drawn_here(folder: Path) -> list[Path]:
    """Both plots, if both are matplotlib's and of our size, which is not its default."""
    files, side = [folder / name for name in FILES], (INCHES * DPI).to_bytes(4)
    heads = [file.read_bytes()[:128] for file in files]
    return files if all(b"IHDR" + 2 * side in h and b"Matplotlib" in h for h in heads) else []


PLOTS = FolderKind("plots", FILES, _drawn_here)


def save_plots(curves: Mapping[str, Curve], level: str, claim: FolderClaim) -> None:
    """Write `roc.png` and `precision-recall.png`. Each curve must hold both classes."""
    figures = {name: Figure((INCHES, INCHES), layout="constrained") for name in FILES}
    roc, precise = (figure.subplots() for figure in figures.values())
    for name, curve in curves.items():
        roc.plot(*curve.roc(), label=f"{name}: AUC {100 * curve.auc():.2f}")
        precision, recall = curve.precision_recall()
        precise.step(recall, precision, where="pre", label=f"{name}: AP {100 * curve.ap():.2f}")

    roc.plot([0, 1], [0, 1], ":", color="grey", label="chance")
    precise.plot([0, 1], [precision[-1]] * 2, ":", color="grey", label="chance")
    roc.set(title=f"ROC over {level}", xlabel="False positive rate", ylabel="True positive rate")
    precise.set(title=f"Precision and recall over {level}", xlabel="Recall", ylabel="Precision")
    roc.legend(loc="lower right")
    precise.legend(loc="upper right")
    with claim.replacing() as draft:
        for name, figure in figures.items():
            figure.axes[0].set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
            figure.savefig(draft / name, dpi=DPI)
