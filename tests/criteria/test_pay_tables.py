import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from tests.helpers import assert_same_estimates, covers, value

ROLES = {"protected": "sex", "pay": "pay", "focal": "F"}


def payroll(rows=800, seed=0):
    rng = np.random.default_rng(seed)
    sex, grade, hours = rng.choice(["F", "M"], rows), rng.choice(list("ABC"), rows), rng.choice([20, 40], rows)
    hourly = rng.lognormal(3 - 0.2 * ((sex == "F") & (grade == "C")), 0.1)
    bonus = np.where(rng.random(rows) < 0.4, rng.lognormal(6, 0.5, rows), 0)
    return pd.DataFrame({"sex": sex, "grade": grade, "hours": hours, "pay": hourly * hours, "bonus": bonus})


def percent(values, sex, how):
    figures = values.groupby(sex).agg(how)
    return 100 * (figures["F"] / figures["M"] - 1)


def test_every_figure_equals_that_by_hand():
    table = payroll()
    result = cf.pay_tables(table, variable="bonus", hours="hours", by="grade", **ROLES)
    hourly, sex = table["pay"] / table["hours"], table["sex"]
    for how in ("mean", "median"):
        assert value(result, f"{how}_gap_percent") == pytest.approx(percent(hourly, sex, how))
        bonuses = table["bonus"].replace(0, np.nan)
        assert value(result, f"variable_{how}_gap_percent") == pytest.approx(percent(bonuses, sex, how))
    found = result.tidy().query("group == 'F'").set_index("term")["estimate"]
    assert found["variable_share"] == pytest.approx((table["bonus"][sex == "F"] > 0).mean())
    quartiles = (sex == "F").groupby(pd.qcut(hourly, 4, labels=False)).mean()
    assert found.filter(like="quartile").tolist() == pytest.approx(quartiles.tolist())
    strata = result.strata.query("term == 'mean_gap_percent'").set_index("stratum")
    assert strata.loc["C", "estimate"] == pytest.approx(percent(hourly[table["grade"] == "C"], sex, "mean"))
    assert strata["flagged"].tolist() == [False, False, True]


def test_people_on_the_same_pay_are_split_over_the_quartiles():
    table = pd.DataFrame({"sex": list("FFM"), "pay": [10, 20, 20], "people": [10, 10, 20]})
    shares = (
        cf.pay_tables(table, counts="people", **ROLES).tidy().query("group == 'F' and term.str.contains('quartile')")
    )
    assert shares["estimate"].tolist() == pytest.approx([1, 1 / 3, 1 / 3, 1 / 3])


def test_the_interval_of_the_median_gap_covers_in_small_groups():
    def covered(seed):
        rng, sex = np.random.default_rng(seed), np.repeat(["F", "M"], [12, 60])
        table = pd.DataFrame({"sex": sex, "pay": rng.lognormal(size=72) * np.where(sex == "F", 0.8, 1)})
        return covers(cf.pay_tables(table, **ROLES), "median_gap_percent", -20)

    assert sum(map(covered, range(100))) >= 93


def test_blank_bonuses_mean_none_only_where_the_column_has_no_zero():
    table = payroll()
    blanks = table.assign(bonus=table["bonus"].replace(0, np.nan))
    assert_same_estimates(*(cf.pay_tables(own, variable="bonus", **ROLES) for own in (table, blanks)))
    table.loc[:9, "bonus"] = np.nan
    assert cf.pay_tables(table, variable="bonus", **ROLES).rows.partly_used == {"blank bonus": 10}


def test_amounts_of_which_percentages_mean_nothing_are_refused():
    with pytest.raises(cf.DataError, match="negative"):
        cf.pay_tables(payroll().assign(pay=lambda table: table["pay"] - 500), **ROLES)
    with pytest.raises(cf.DataError, match="logarithm"):
        cf.pay_tables(payroll().rename(columns={"pay": "log_pay"}), protected="sex", pay="log_pay")


def test_a_grade_of_few_people_is_not_in_the_report():
    table = payroll()
    table.loc[:2, "grade"] = "Director"
    audit = cf.audit({"protected": "sex", "outcome": "pay", "pay_tables": {"by": "grade"}}, table)
    assert "Director" in set(audit.results["pay_tables"].strata["stratum"])
    assert "Director" not in audit.to_json() + audit.to_html() + str(audit)


def test_a_group_in_which_few_have_a_pay_is_not_in_the_report():
    table = payroll()
    table.loc[:40, "sex"] = "Intersex"
    spec = {"protected": "sex", "outcome": "pay", "pay_tables": {"hours": "hours"}, "only": "pay_tables"}
    assert "Intersex" in cf.audit(spec, table).to_json()
    table.loc[2:40, "hours"] = 0
    assert "Intersex" not in cf.audit(spec, table).to_json()


@pytest.mark.parametrize("keyword", ["pay", "variable", "hours", "by"])
def test_several_columns_in_one_role_are_refused(keyword):
    with pytest.raises(cf.DataError, match="one column"):
        cf.pay_tables(payroll(), **ROLES | {keyword: ["bonus", "hours"]})
