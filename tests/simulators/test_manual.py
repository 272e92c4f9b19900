from rigwatch_sim import SCENARIOS
from tests.manual.page import Page

PAGE = Page("docs/simulators.md")


def test_the_python_example_runs():
    (example,) = PAGE.blocks("python")
    exec(example, {})


def test_each_scenario_is_listed_beside_its_alert():
    rows = [line for line in PAGE.text.splitlines() if line.startswith("| ")]
    for name, scenario in SCENARIOS.items():
        assert any(f"`{name}`" in row and (scenario.alert or "") in row for row in rows), name
