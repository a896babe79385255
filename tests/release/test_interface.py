"""A program or a command line that was written against the release must keep working."""

import pytest

from dlqa_core.base.methods import Method
from dlqa_core.extend import Generator, check_method
from tests.release.pins import RELEASE, RELEASES, command_flags, pinned, public_names


@pytest.mark.parametrize("release", RELEASES)
def test_public_names_take_what_they_took(release):
    names = public_names()
    for name, before in pinned("names", release).items():
        now = {each[0]: each for each in names[name]}
        for position, (parameter, kind, default) in enumerate(before):
            assert now[parameter][1] == kind, name
            assert kind == "keyword_only" or list(now)[position] == parameter, name
            assert default is None or now[parameter][2] == default, name
        added = [each for each in now.values() if each[0] not in [old[0] for old in before]]
        assert [each for each in added if each[2] is None and not each[1].startswith("var_")] == [], name


@pytest.mark.parametrize("release", RELEASES)
def test_the_commands_take_the_flags_that_they_took(release):
    before, now = pinned("flags", release), command_flags()
    for flag, was in before.items():
        assert (now[flag]["is_switch"], now[flag]["default"]) == (was["is_switch"], was["default"]), flag
        assert now[flag]["required"] <= was["required"], flag
        assert now[flag]["repeats"] >= was["repeats"], flag
    commands = {flag.split()[0] for flag in before}
    assert [flag for flag in now.keys() - before if now[flag]["required"] and flag.split()[0] in commands] == []


@pytest.mark.parametrize("spec", ["climber.py:Climber", "signs.py:LastLayerSigns", "scarce.py:ScarceData"])
def test_the_methods_of_the_released_manual_keep_their_contracts(spec):
    check_method(Method.named(spec, RELEASE / "studies")())


class UsesAllThatTheManualLists(Generator):
    def explore(self, phase):
        space = phase.space
        for _ in phase.rounds():
            inputs = phase.uniform_inputs()
            assert inputs.shape == (*phase.shape, phase.proposals, len(space.highest))
            slopes = phase.gradients(inputs=inputs[:, :, 0], wanted=phase.active)
            column = space.movable[slopes[..., space.movable].abs().argmax(dim=-1, keepdim=True)]
            column = column.expand(*phase.shape, phase.proposals)
            checked = phase.check(space.clip(space.step(inputs=inputs, column=column, down=column % 2 == 0)))
            assert checked.is_idi.shape == checked.choice.shape == phase.shape


def test_a_generator_finds_on_its_phase_all_that_the_released_manual_lists():
    check_method(UsesAllThatTheManualLists())
