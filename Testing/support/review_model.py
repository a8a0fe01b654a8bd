"""What reviewers may expect of a result folder, worked out with no help from the product."""

from dataclasses import dataclass, field

import numpy as np

SHAPE = (6, 6, 6)
MODELS = range(3)


def scan_voxels(scan):
    """A scan is a number, which its first voxel holds."""
    return np.arange(scan, scan + np.prod(SHAPE), dtype=np.int16).reshape(SHAPE)


def model_mask(model, scan):
    """Each model and scan has its own. The last slice is left for the reviewers."""
    labels = np.zeros(SHAPE, np.uint8)
    labels[1, 1:5, 1 : 3 + model], labels[2:4, 1:5, 1:5] = 1, 2
    labels[0].flat[:8] = np.unpackbits(np.uint8(scan))
    return labels


def laid_over(base, edited, newer):
    return np.where(edited != base, edited, newer)


@dataclass(eq=False)
class Word:
    """A decision: the mask that was on screen, and the model whose result was open."""

    id: str
    reviewer: str
    verdict: str
    mask: np.ndarray
    model: int
    # A verdict on the second structure alone, given just before.
    on_second: str | None
    overrules: set[str]


@dataclass(eq=False)
class Draft:
    reviewer: str
    mask: np.ndarray
    scan: int
    base: np.ndarray


@dataclass(eq=False)
class Case:
    file: str
    scan: int
    model: int
    words: list[Word] = field(default_factory=list)
    drafts: list[Draft] = field(default_factory=list)

    @property
    def is_worked_on(self):
        return bool(self.words) or any(draft.scan == self.scan for draft in self.drafts)

    def last_word(self, reviewer):
        return next((word for word in self.words[::-1] if word.reviewer == reviewer), None)

    def mask_of(self, word_id):
        masks = {word.id: word.mask for word in self.words}
        return masks[word_id] if word_id else model_mask(self.model, self.scan)

    @property
    def standing(self):
        """The words that no colleague has overruled."""
        return [
            word
            for word in self.words
            if not any(word.id in o.overrules and o.reviewer != word.reviewer for o in self.words)
        ]

    def rejects_second(self, reviewer):
        own = [w.on_second for w in self.standing if w.reviewer == reviewer and w.on_second]
        return own[-1:] == ["rejected"]

    @property
    def lacks_second(self):
        return any(self.rejects_second(w.reviewer) for w in self._last if w.verdict == "accepted")

    @property
    def _last(self):
        return [word for word in self.standing if word is self.last_word(word.reviewer)]

    def accepted_mask(self):
        """Reviewers' last words accept it alike, and none stands against it."""
        last = self._last
        accepted = [word for word in last if word.verdict == "accepted"]
        if len({(w.mask.tobytes(), self.rejects_second(w.reviewer)) for w in accepted}) != 1:
            return None
        for word in last:
            # A rejection is void only once a colleague has accepted the case on another run,
            # and its reviewer has never judged the present one.
            is_answered = last[-1] is not word and word.model != last[-1].model
            judged = {own.model for own in self.standing if own.reviewer == word.reviewer}
            if word.verdict == "rejected" and (self.model in judged or not is_answered):
                return None
        return accepted[0].mask
