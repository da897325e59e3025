import numpy as np
from sklearn.neighbors import NearestCentroid

from objectplay.training.evaluation.enrol import Views

CENTRES = 1 + np.random.default_rng(0).normal(0, 0.35, (80, 120))


def features_of(objects, seed):
    """Views differ most along a few directions, as they do by light and background."""
    random = np.random.default_rng(seed)
    noise = random.normal(0, 1, (len(objects), 120)) * np.where(np.arange(120) < 4, 12, 0.5)
    return (CENTRES[objects] + noise).astype(np.float32)


def fitted(count):
    objects = np.repeat(np.arange(40), count)
    views = Views(None, features_of(objects, 1), np.arange(len(objects)), objects)
    return views, *views.fit(np.ones(len(objects), bool))


def test_whitening_beats_the_plain_nearest_mean():
    (views, gallery, _), truth = fitted(10), np.repeat(np.arange(40), 20)
    queries = features_of(truth, 2)
    plain = NearestCentroid().fit(views.features, views.objects).score(queries, truth)
    assert plain < 0.3 and (gallery.scores(queries).argmax(1) == truth).mean() > 0.7


def test_the_threshold_lets_about_one_in_twenty_images_of_other_objects_through():
    _, gallery, threshold = fitted(20)
    strangers = gallery.scores(features_of(np.repeat(np.arange(40, 80), 50), 3)).max(axis=1)
    assert 0.025 < (strangers >= threshold).mean() < 0.09
