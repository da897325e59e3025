"""Random edits in two tabs over two rounds, against a model that undoes by keeping whole copies."""

import random
from collections import Counter
from dataclasses import dataclass, replace

from tests.browser import needs_browser, opened
from tests.pipeline.tracking.reviewing import (
    PAGE,
    A,
    B,
    C,
    build,
    card,
    colours,
    drag,
    film,
    new_tab,
    ready,
    save,
)
from tests.scenes import BLUE_BOX, red_box

pytestmark = needs_browser
FRAMES = range(0, 25, 4)
STEPS = 20
ACTIONS = [*["draw", "hide"] * 2, "unhide", "drop", "remove", "only", "undo", "undo here", "redo", "discard"]
STATES = """() => Object.fromEntries([...document.querySelectorAll("section")].map((card) => [
    card.querySelector("h2").textContent,
    [...card.querySelectorAll(".state")].map((state) => state.textContent),
]))"""


@dataclass(frozen=True)
class Video:
    boxes: frozenset = frozenset()  # of (frame, colour)
    hidden: frozenset = frozenset()
    dropped: bool = False

    def words(self):
        if self.dropped:
            return ["dropped"] * len(FRAMES)
        drawn = dict(self.boxes)
        return [", ".join(["drawn"] * (f in drawn) + ["hidden"] * (f in self.hidden)) for f in FRAMES]

    def colours(self):
        """Of two boxes that are equally near, the earlier counts."""

        def nearest(frame):
            return min(self.boxes, key=lambda box: (abs(box[0] - frame), box), default=(0, "red"))[1]

        return {frame: nearest(frame) for frame in FRAMES if not self.dropped and frame not in self.hidden}


class Review:
    def __init__(self):
        self.now = dict.fromkeys([A, B], Video())
        self.past, self.future = [], []  # each entry has the other state of the videos that a step changed

    def change(self, videos):
        self.future = [left for step in self.future if (left := without(step, videos))]
        self.past.append({name: self.now[name] for name in videos})
        self.now |= videos

    def move(self, source, target, names):
        step = next((step for step in reversed(source) if step.keys() & names), {})
        taken = {name: step.pop(name) for name in step.keys() & names}
        target.append({name: self.now[name] for name in taken})
        self.now |= taken
        return bool(taken)


def without(step, names):
    return {name: video for name, video in step.items() if name not in names}


def click(locator, **modifiers):
    """Far quicker than the mouse, which the other tests use."""
    locator.dispatch_event("click", modifiers)


def act(action, page, built, review, rng):
    """On the page and in the model. Returns whether it could be done."""
    name = rng.choice([A, B])
    video, section = review.now[name], card(page, name)
    first, last = rng.randrange(len(FRAMES)), rng.randrange(len(FRAMES))
    stretch = set(FRAMES[min(first, last) : max(first, last) + 1])
    if action == "draw":
        frame, colour = FRAMES[first], rng.choice(["red", "blue"])
        click(section.locator(".tile").nth(first))
        drag(page, BLUE_BOX if colour == "blue" else red_box(frame))
        video = replace(video, boxes=frozenset((dict(video.boxes) | {frame: colour}).items()))
    elif action in ("hide", "unhide"):
        hidden = video.hidden | stretch if action == "hide" else video.hidden - stretch
        if hidden == video.hidden or len(hidden) == len(FRAMES):
            return False
        click(section.locator(".tile").nth(first))
        click(section.locator(".tile").nth(last), shiftKey=True)
        click(page.locator(f"#{action}"))
        video = replace(video, hidden=hidden)
    elif action == "drop":
        click(section.get_by_text("Keep video" if video.dropped else "Drop video"))
        video = replace(video, dropped=not video.dropped)
    elif action in ("remove", "only"):
        if video.dropped or len(video.boxes) <= (action == "only"):
            return False
        box = rng.choice(sorted(video.boxes))
        item = section.locator(".prompt", has_text=f"Box at {box[0] / 12:.1f} s")
        click(item.get_by_text("Remove" if action == "remove" else "Use only this box"))
        video = replace(video, boxes=video.boxes - {box} if action == "remove" else frozenset([box]))
    elif action == "undo":
        page.keyboard.press("Control+z")
        return review.move(review.past, review.future, {A, B})
    elif action == "undo here":
        click(section.get_by_text("Undo"))
        return review.move(review.past, review.future, {name})
    elif action == "redo":
        page.keyboard.press("Control+Shift+z")
        return review.move(review.future, review.past, {A, B})
    else:
        if changed := {name: video for name, video in built.items() if video != review.now[name]}:
            click(page.get_by_text("Discard changes"))
            review.change(changed)
        return bool(changed)
    review.change({name: video})
    return True


def catch_up(tab, other):
    """The browser passes one tab's storage to another a moment later."""
    stored = "JSON.stringify(Object.entries(localStorage).sort())"
    tab.wait_for_function(f"(text) => {stored} === text", arg=other.evaluate(stored), polling=10)
    tab.evaluate("() => new Promise((done) => setTimeout(() => setTimeout(done)))")


def test_a_random_walk(model, browser, seed=7):
    film(A, B, C)  # C gives samples whatever is dropped
    build()
    rng, review, done = random.Random(seed), Review(), Counter()
    with opened(PAGE, browser) as page:
        tabs = [(ready(page), dict(review.now))]
        for is_last in (False, True):
            for _ in range(STEPS):
                tab, built = rng.choice(tabs)
                if tab is not page:
                    catch_up(tab, page)
                page = tab
                # Those that have been done least are tried first.
                actions = sorted(ACTIONS, key=lambda a: done[a] / ACTIONS.count(a) + 2 * rng.random())
                done[next(a for a in actions if act(a, page, built, review, rng))] += 1
                assert without(page.evaluate(STATES), [C]) == {n: v.words() for n, v in review.now.items()}
            catch_up(oldest := tabs[0][0], page)
            save(page := oldest)
            found = build("fixes.csv")
            assert {n: colours(found.get(n, {})) for n in (A, B)} == {
                n: v.colours() for n, v in review.now.items()
            }
            if not is_last:
                tabs.append((page := new_tab(page), dict(review.now)))
    with opened(PAGE, browser) as page:  # the file alone has it all
        for name, video in review.now.items():
            if video.dropped:
                card(page, name).get_by_text("Keep video").click()
            assert page.evaluate(STATES)[name] == replace(video, dropped=False).words()
    assert set(done) == set(ACTIONS)
