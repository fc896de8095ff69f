"""Significance tests against arch, and risk metrics against empyrical: python -m benchmarks.cross_checks"""

from itertools import product

import empyrical
import numpy as np
from arch.bootstrap import MCS, SPA, StepM, optimal_block_length

import pbo_core as pbo
from benchmarks.timing import generate_noise, print_table_header, print_table_row, to_dated_frame
from benchmarks.worlds import NO_SKILL_GENERATORS
from pbo_core.diagnostics.significance.bootstrap import estimate_block_lengths

BLOCK_LENGTH, ARCH_RESAMPLES = 10, 2000


def compare_with_arch(label: str, values: np.ndarray) -> None:
    """Print our SPA p-value, step-down list, confidence set and block length next to arch's."""
    study = pbo.run(values, kind="return", label_horizon_bars=BLOCK_LENGTH)
    superiority, block_length = study.superiority, round(study.analysis.resampler.block_length)
    losses, benchmark_losses = -values, np.zeros(len(values))  # arch takes losses.
    spa = SPA(benchmark_losses, losses, block_size=block_length, reps=ARCH_RESAMPLES, seed=1)
    step_down = StepM(benchmark_losses, losses, block_size=block_length, reps=ARCH_RESAMPLES, seed=1)
    mcs = MCS(losses, 0.1, ARCH_RESAMPLES, block_length, "max", seed=1)
    for procedure in (spa, step_down, mcs):
        procedure.compute()
    included, arch_included = set(np.flatnonzero(study.analysis.confidence_set)), set(mcs.included)
    arch_p_value = spa.pvalues["consistent"]
    standard_error = np.sqrt(max(arch_p_value * (1 - arch_p_value), 0.002) * (1 / 1000 + 1 / ARCH_RESAMPLES))
    arch_superior = {study.returns.names[column] for column in step_down.superior_models}
    print_table_row(
        label,
        f"{superiority.spa_p_value:.3f} / {arch_p_value:.3f}",
        f"{abs(superiority.spa_p_value - arch_p_value) / standard_error:.1f}",
        f"{len(superiority.superior)} / {len(arch_superior)}, {len(arch_superior ^ set(superiority.superior))} differ",
        f"{len(included)} / {len(arch_included)}, {len(included ^ arch_included)} differ",
        f"{np.median(estimate_block_lengths(values)):.1f} / {optimal_block_length(values)['stationary'].median():.1f}",
    )


def compare_with_empyrical() -> None:
    """Print each risk metric next to empyrical's, and assert that they agree."""
    frame = to_dated_frame(generate_noise(2520, 20) + 4e-4)
    market = frame.pop("rule_0")
    study = pbo.run(frame.add(0.6 * market, axis=0), benchmark=market, risk_free=0.02)
    risk_free = study.returns.risk_free.iloc[0]
    print_table_header("Figure", "Ours", "empyrical")
    for record in ("backtest", "out_of_sample"):
        pick_returns = study.analysis.track_records[record]
        market_returns = market[pick_returns.index]
        alpha, beta = empyrical.alpha_beta(pick_returns, market_returns, risk_free)
        for metric, expected in {
            "annual_return": empyrical.annual_return(pick_returns),
            "volatility": empyrical.annual_volatility(pick_returns),
            "sharpe": empyrical.sharpe_ratio(pick_returns, risk_free),
            "beta": beta,
            "alpha": 252 * ((1 + alpha) ** (1 / 252) - 1),  # empyrical compounds alpha.
            "information_ratio": np.sqrt(252) * empyrical.excess_sharpe(pick_returns, market_returns),
            "max_drawdown": -empyrical.max_drawdown(pick_returns),
            "expected_shortfall": -empyrical.conditional_value_at_risk(pick_returns),
        }.items():
            assert np.isclose(study.risk[record][metric], expected, rtol=1e-6), (metric, study.risk[record], expected)
            print_table_row(f"{metric}, {record}", f"{study.risk[record][metric]:.6f}", f"{expected:.6f}")


def main() -> None:
    compare_with_empyrical()
    print_table_header(
        "Data", "SPA p, ours / arch", "Standard errors apart", "Step-down list", "Confidence set", "Median block length"
    )
    for name, edge_count in product(("independent", "rough"), (0, 1, 5, 12)):
        values = NO_SKILL_GENERATORS[name](np.random.default_rng(edge_count), 1000).data[:, ::2] * np.linspace(
            0.5, 2, 25
        )
        values[:, :edge_count] += (0.07 if edge_count == 1 else 0.22) * values[:, :edge_count].std(axis=0)
        compare_with_arch(f"{name}, {edge_count} with an edge", values)


if __name__ == "__main__":
    main()
