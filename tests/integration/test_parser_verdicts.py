"""The verdicts that the parser's unit tests rely on are those of real servers."""

import pytest

from tests.support import parser_cases

pytestmark = pytest.mark.matrix


@pytest.mark.parametrize("version", parser_cases.VERSIONS)
def test_each_server_gives_the_recorded_verdicts_on_the_whole_configs(version):
    assert parser_cases.ask_about_whole_configs(version) == parser_cases.recorded_verdicts()["whole_configs"][version]


def test_the_newest_server_gives_the_recorded_verdicts_on_the_small_cases(tmp_path):
    assert parser_cases.ask_about_cases(tmp_path) == parser_cases.recorded_verdicts()["cases"]
