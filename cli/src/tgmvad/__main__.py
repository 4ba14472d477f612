"""`python -m tgmvad`."""

from .cli import main

main()
