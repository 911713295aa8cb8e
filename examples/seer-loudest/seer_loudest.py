"""An explainer in a package of its own. `pip install` this folder, and `seer explainers` lists it."""

import recbole_seer


class Loudest:
    """The loudest stretch of the song: a baseline that ignores the listener."""

    def __init__(self, window_seconds=10, stride_seconds=1):
        self.sliding = window_seconds, stride_seconds

    def explain(self, view, listener, song):
        notes, windows = view.notes(song), view.windows(song, *self.sliding)
        if not len(windows):
            return recbole_seer.Explanation("This song has no notes.")
        start, end = max(windows, key=lambda w: notes.velocity[(w[0] <= notes.seconds) & (notes.seconds < w[1])].sum())
        [score] = view.scores_within(listener, song, [(start, end)])
        window = recbole_seer.Window(start, end)
        return recbole_seer.Explanation(f"It is loudest from {window}.", window, score)


@recbole_seer.hookimpl
def seer_explainers():
    return {"loudest": Loudest}
