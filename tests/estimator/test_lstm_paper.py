import numpy as np
import pytest

import estimator


def test_the_default_command_observes_the_papers_network(cli):
    outcome = cli("estimate")
    result = outcome.json
    assert result["guarantee"] == "proved" and result["rate"] < 0.8
    assert result["open_loop_rate"] is None and result["final_open_loop_error"] > 2
    assert {"errors.png", "trajectories.png"} <= {path.name for path in outcome.folder.iterdir()}

    plant, states = (
        np.genfromtxt(outcome.folder / name, delimiter=",", names=True)
        for name in ("plant.csv", "states.csv")
    )
    error = np.linalg.norm([plant[f"c{k}"] - states[f"c{k}"] for k in range(3)], axis=0)
    assert error[0] > 1 and error[-1] < 1e-9 and (error <= states["bound"]).all()
    replayed = estimator.load(outcome.folder).run(plant["u"], plant["y"])
    assert np.allclose(replayed.states[:, 2], states["c2"])


def test_the_open_loop_fails_and_the_bound_holds_on_every_seed():
    observer = None
    for seed in range(10):
        result = estimator.run_paper(observer, noise_bound=0.02, seed=seed)
        observer = result.observer
        assert (result.error <= result.bound).all() and result.bound[-1] < 0.3
        assert result.open_loop_error[10:].min() > 2


@pytest.mark.parametrize(
    "option",
    [
        "steps=0",
        "steps=10000000",
        "noise_bound=-1",
        "units=0",
        "units=999",
        "solver=mosek",
        "cells=3",
        "cells=0,0",
        "cells=0.5",
    ],
)
def test_bad_options_get_one_line(cli, option):
    outcome = cli("estimate", option)
    assert outcome.status == 2 and option.split("=")[0] in outcome.err


def test_a_larger_network_is_observed_from_the_chosen_cells(cli):
    outcome = cli("estimate", "units=7", "cells=0,5", "solver=descent", "noise_bound=0.01")
    result = outcome.json
    assert result["guarantee"] == "proved" and np.shape(result["gain"]) == (7, 2)
    assert result["final_error"] < result["final_bound"] < 1 < result["final_open_loop_error"]
    plant = np.genfromtxt(outcome.folder / "plant.csv", delimiter=",", names=True)
    assert 0 < abs(plant["y5"] - plant["c5"]).max() <= 0.01


def test_no_proof_is_claimed_when_the_bistable_cell_is_hidden(cli):
    outcome = cli("estimate", "cells=1", "solver=descent", "expect=proved")
    assert outcome.status == 1 and "guarantee: none" in outcome.out and "neuron 0" in outcome.out
    assert estimator.load(outcome.folder).certificate is None
