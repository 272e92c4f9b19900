"""rigwatch, pyOMA2 and koma on the same records: true modes, false modes and CPU time.

    uv run --with pyOMA-2 --with koma-python python -m benchmarks.modal_peers [--data FOLDER]

Each peer runs its own automatic identification with each of several settings. For each kind of
record it is credited with the setting that did best, which takes knowing the truth, and the fastest
of those. FOLDER may hold `steel-frame/setup1.npz` and so on, from the pyOMA project.
"""

import argparse
import contextlib
import io
import logging
import time
import warnings
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from rigwatch.core.analyses.modal.identification import identify_modes
from rigwatch_sim import Simulation, rigs

STEEL_FRAME = [1.228, 1.436, 2.100, 4.018, 4.770, 6.682, 7.616, 9.665, 12.166, 12.598, 13.854]


def building(seed):
    simulation = Simulation(
        replace(rigs.BUILDING, temperature=None, sensors=("acceleration",)), seed=seed
    )
    channels = simulation.read(30_000)
    mass, stiffness = ([link[name] for link in rigs.BUILDING.links] for name in "ax")
    drift = (np.eye(5) - np.eye(5, k=-1)) / np.sqrt(mass)
    truth = np.sqrt(np.linalg.eigvalsh(drift.T * stiffness @ drift)) / (2 * np.pi)
    return {name: channels[name] for name in simulation.rig.channels}, 50.0, truth


def steel_frame(path):
    channels = {name: values.astype(float) for name, values in np.load(path).items()}
    clock = channels.pop("time")
    return channels, (len(clock) - 1) / (clock[-1] - clock[0]), STEEL_FRAME


def standardised(channels):
    values = np.column_stack(list(channels.values()))
    return (values - values.mean(axis=0)) / values.std(axis=0)


def with_rigwatch(channels, rate):
    return [mode.frequency for mode in identify_modes(channels, rate).modes]


def with_pyoma(channels, rate, rows, order, clustering, is_strict):
    from pyoma2.algorithms import SSI
    from pyoma2.algorithms.data.run_params import Clustering
    from pyoma2.setup import SingleSetup

    setup = SingleSetup(standardised(channels), fs=rate)
    # Its tests of a real shape are tried off too: velocity and acceleration are out of phase.
    lax = {"hc": {"xi_max": 0.2, "mpc_lim": 0.0, "mpd_lim": np.pi, "CoV_max": np.inf}}
    ssi = SSI(name="ssi", method="cov", br=rows, ordmax=order, step=2, **({} if is_strict else lax))
    setup.add_algorithms(ssi)
    setup.run_by_name("ssi")
    ssi.add_clustering(Clustering(name="auto", quick=clustering))
    ssi.run_clustering("auto")
    return np.ravel(ssi.result.clustering_results["auto"].Fn).tolist()


def with_koma(channels, rate, rows, order, least):
    from koma import clustering, oma

    poles = oma.covssi(
        standardised(channels), rate, rows, np.arange(2, order + 1, 2), showinfo=False
    )
    ranges = {"freq": [0, np.inf], "damping": [0, 0.2]}
    criteria = {"freq": 0.01, "damping": 0.2, "mac": 0.05}
    stable = oma.find_stable_poles(*poles, 3, criteria, valid_range=ranges)[:3]
    scaling = {"mac": 1.0, "lambda_real": 1.0, "lambda_imag": 1.0}
    groups = clustering.PoleClusterer(
        *stable, min_samples=3, min_cluster_size=least, scaling=scaling
    )
    omegas = clustering.group_clusters(*groups.postprocess(prob_threshold=0.3))[1]
    return [float(np.median(each)) / (2 * np.pi) for each in omegas]


def tools(sizes):
    """By tool, each of its settings by name. `sizes` are the block rows and the highest order."""
    pyoma = product(sizes, ("Neu", "Dederichs", "Kvaale", "hdbscan"), (True, False))
    return {
        "rigwatch": {"": with_rigwatch},
        "pyOMA2": {
            f"br={rows} ordmax={order} {name} hc={strict}": partial(
                with_pyoma, rows=rows, order=order, clustering=name, is_strict=strict
            )
            for (rows, order), name, strict in pyoma
        },
        "koma": {
            f"i={rows} order={order} min_cluster_size={least}": partial(
                with_koma, rows=rows, order=order, least=least
            )
            for rows, order in sizes
            for least in (order // 10, order // 7, order // 5)
        },
    }


def counted(found, truth):
    """True modes, each within 1% of a frequency of its own, and the others."""
    left = list(found)
    for true in truth:
        if left and abs((nearest := min(left, key=lambda f: abs(f - true))) / true - 1) <= 0.01:
            left.remove(nearest)
    return len(found) - len(left), len(left)


def scored(tool, records):
    """True modes, false modes and CPU seconds a record; None if the tool fails."""
    counts, began = np.zeros(2, int), time.process_time()
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            for channels, rate, truth in records:
                counts += counted(tool(channels, rate), truth)
    except Exception as error:
        print(f"    failed: {error!r:.100}")
        return None
    return *counts.tolist(), (time.process_time() - began) / len(records)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--records", type=int, default=10, help="of the simulated building")
    parser.add_argument("--quick", action="store_true", help="one size of model, and one set-up")
    options = parser.parse_args()
    tried = tools([(20, 40)] if options.quick else [(20, 40), (30, 60), (40, 80)])
    logging.disable()
    warnings.simplefilter("ignore")
    kinds = {"simulated building": [building(seed) for seed in range(options.records)]}
    if options.data:
        paths = sorted(options.data.glob("steel-frame/*.npz"))
        kinds["steel frame"] = [*map(steel_frame, paths[: 1 if options.quick else None])]
    with threadpool_limits(1):
        for settings in tried.values():  # Imports are not timed.
            scored(next(iter(settings.values())), kinds["simulated building"][:1])
        for kind, records in kinds.items():
            print(f"{kind}: {sum(len(truth) for *_, truth in records)} true modes")
            for name, settings in tried.items():
                scores = {}
                for words, tool in settings.items():
                    if score := scored(tool, records):
                        scores[words] = score
                        print(
                            "    {} {}: {} true, {} false, {:.3f} s".format(name, words, *score),
                            flush=True,
                        )
                best = min(scores, key=lambda k: (scores[k][1] - scores[k][0], scores[k][2]))
                print("  best of {}: {} true, {} false, {:.3f} s".format(name, *scores[best]), best)


if __name__ == "__main__":
    main()
