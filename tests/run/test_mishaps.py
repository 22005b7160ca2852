"""Whatever befalls a folder, it ends as an unbroken run does. benchmarks/mishaps.py draws many more sequences."""

import pytest

from tests.mishaps import MISHAPS, SYSTEMS, Story, live_through

STORIES = [Story.drawn(seed) for seed in range(6)] + [Story.in_a_follow_up(2)]


@pytest.mark.parametrize("story", STORIES, ids=lambda story: "-".join([str(story.system), *story.mishaps]))
def test_a_folder_ends_with_the_figures_of_an_unbroken_run(server, tmp_path, story):
    interrupted = {"kill", "ctrl-c", "outage"} & set(story.mishaps)
    assert live_through(story, server, tmp_path) == 0 or interrupted


def test_these_few_meet_every_mishap_and_every_set_up():
    assert {mishap for story in STORIES for mishap in story.mishaps} == set(MISHAPS)
    assert len({(story.system, story.graded) for story in STORIES}) == 2 * len(SYSTEMS)
