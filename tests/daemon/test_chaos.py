from tests.daemon import chaos, faults


def test_every_quick_kind_of_fault_leaves_what_replay_gives_and_hides_no_damage(tmp_path):
    outcome = chaos.run(tmp_path, seed=1, count=len(faults.QUICK), kinds=faults.QUICK)
    assert outcome.windows > 100 and outcome.alerts >= 3
    assert outcome.windows_of_the_damaged_rig > 100
    assert outcome.is_right, outcome
