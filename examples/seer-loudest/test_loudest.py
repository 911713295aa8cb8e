from recbole_seer.testing import ExplainerTests


class TestLoudest(ExplainerTests):
    explainer = "loudest"
