from pathlib import Path

import numpy as np
import pandas as pd

import geosieve


def test_the_example_file_is_the_bundled_table():
    table = geosieve.datasets.clay_site()
    assert list(table.index) == list(range(1, 18))
    assert table.loc[9].to_dict() == {"LI": 2.52, "sigma_v": 35.14, "sigma_p": 29.6, "su_re": 0.68, "su": 7.86}
    example = pd.read_csv(Path(__file__).parents[1] / "examples/clay_site.csv", index_col="ID")
    pd.testing.assert_frame_equal(example, table)


def test_clean_sites_follow_the_fit_of_table_1():
    table, sites = geosieve.datasets.clay_site(), geosieve.datasets.clean_sites(2000)
    assert (sites.groupby("site").size() == 17).all()
    for name in ("LI", "su"):
        (line, [misfit], *_), (drawn, [scatter], *_) = (
            np.polyfit(np.log(each["sigma_v"]), np.log(each[name]), 1, full=True) for each in (table, sites)
        )
        np.testing.assert_allclose(drawn, line, atol=0.03)
        np.testing.assert_allclose(scatter / len(sites), misfit / 17, rtol=0.04)
