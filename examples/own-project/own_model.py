"""A model of your own that asks the dataset for MIDI features.

Run this file, or: run_recbole --model=own_model:MeanFrames
"""

import numpy as np
import torch
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.model.loss import BPRLoss
from recbole.utils import InputType

import recbole_seer


@recbole_seer.register_model
class MeanFrames(GeneralRecommender):
    """BPR with a linear function of the song's mean frame in place of its embedding."""

    input_type = InputType.PAIRWISE

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        frames = dataset.midi_frames()  # frames[item id - 1] is [frame, feature]; midi_rows() gives the paper's rows
        means = np.array([np.log1p(song, dtype=np.float32).sum(axis=0) / max(len(song), 1) for song in frames])
        means = (means - means.mean(axis=0)) / (means.std(axis=0) + 0.1)
        self.features = torch.nn.Buffer(torch.from_numpy(np.pad(means, [(1, 0), (0, 0)])))  # id 0 is padding
        self.songs = torch.nn.Linear(means.shape[1], 32)
        self.users = torch.nn.Embedding(self.n_users, 32)
        torch.nn.init.normal_(self.users.weight, std=0.01)

    def score(self, users, items):
        return torch.linalg.vecdot(self.users(users), self.songs(self.features[items]))

    def calculate_loss(self, interaction):
        negatives = self.score(interaction[self.USER_ID], interaction[self.NEG_ITEM_ID])
        return BPRLoss()(self.predict(interaction), negatives)

    def predict(self, interaction):
        return self.score(interaction[self.USER_ID], interaction[self.ITEM_ID])

    def full_sort_predict(self, interaction):
        return (self.users(interaction[self.USER_ID]) @ self.songs(self.features).T).view(-1)


if __name__ == "__main__":
    from recbole.quick_start import run_recbole

    settings = {"split": "cold_song", "epochs": 10, "learning_rate": 0.01}
    result = run_recbole(model="MeanFrames", dataset="demo", config_dict=settings)
    print(result["test_result"])
