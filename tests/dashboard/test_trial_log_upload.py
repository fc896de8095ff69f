import json

import pbo_core as pbo
from pbo_core.io import Upload
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import Tab
from tests.matrices import make_noise_matrix


def test_dropped_log_directory_opens_with_partial_parameters(sample_tab: Tab, tmp_path):
    log, frame = pbo.TrialLog(tmp_path / "trials"), make_noise_matrix(300, 8)
    grid = [{"fast": fast, **stop} for fast in (5, 10, 15, 20) for stop in ({}, {"stop": 2 + fast % 2})]
    for (_, returns), parameters in zip(frame.items(), grid, strict=True):
        log.add_trial(returns, parameters)
    paths = list(log.directory.iterdir())
    manifest = json.dumps([[path.name, path.stat().st_size] for path in paths]).encode()
    bundle = Upload("trials.pbo-directory", manifest + b"\n" + b"".join(path.read_bytes() for path in paths))
    sample_tab.set_settings(n_blocks=4, noise_draws=19)
    driver = AppDriver(sample_tab, "Data").upload_files(bundle).open_page("Decide")
    assert driver.get_widget("x_parameter").options == ["fast", "stop"]
    returns = driver.session.open_on_new_server().study.returns
    assert returns.values.tolist() == frame.to_numpy().tolist()
    assert [row.dropna().to_dict() for _, row in returns.parameters.iterrows()] == grid
