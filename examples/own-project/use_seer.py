"""SeER under RecBole's own entry points. RecBole's options work as usual: `python use_seer.py --epochs=3`."""

import recbole_seer  # noqa: F401 (it must come before recbole.quick_start)

# isort: split
from recbole.quick_start import run_recbole

result = run_recbole(model="SeER", dataset="demo")
print(result["test_result"])
