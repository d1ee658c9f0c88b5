"""How this folder was made, from a simulated market: `python -m tests.hedgers.saved_v1.make`.

Released files of format 1 must stay as they are. A later format gets a folder of its own.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import mvhedge as mv

FOLDER = Path(__file__).parent
SMALL_NETWORK = {"hidden": (4, 4), "members": 1, "max_epochs": 3}
MODELS = {
    "fixed": {},
    "sabr": {"min_strikes": 5},
    "heston-mv": {},
    "greeks": {},
    "hull-white": {"with_option": True},
    "smile": {},
    "auto": {},
    "kernel": {"max_rank": 16},
    "ikl-rbf": {"max_rank": 16},
    "neural": {"with_option": True, **SMALL_NETWORK},
    "dnn-gru": {"sentiment": ("log_return",), **SMALL_NETWORK},
}


def main():
    table = mv.simulate_market(days=150, strikes=3, seed=4)
    last = table["date"] == table["date"].max()
    table[last].to_csv(FOLDER / "chain.csv", index=False)
    pairs, chain = mv.make_pairs(mv.read_quotes(table[~last])), mv.read_quotes(FOLDER / "chain.csv")
    ratios = {}
    for name, settings in MODELS.items():
        model = mv.make_hedger(name, **settings).fit(pairs)
        mv.save_model(model, FOLDER / f"{name}.mvh")
        legs = model.predict_legs(chain)
        ratios[name] = legs.ratio
        if np.any(legs.units):
            ratios[f"{name} units"] = legs.units
    pd.DataFrame(ratios).to_csv(FOLDER / "ratios.csv", index=False, float_format="%.7f")


if __name__ == "__main__":
    main()
