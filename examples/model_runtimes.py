"""Which runtime should run a decision tree, and which an AdaBoost regressor?

pip install 'hpcprof[onnx]' scikit-learn skl2onnx
python examples/model_runtimes.py
"""

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import make_friedman1
from sklearn.ensemble import AdaBoostRegressor
from sklearn.tree import DecisionTreeRegressor

import hpcprof

features, target = make_friedman1(n_samples=2000, noise=1.0, random_state=0)
features = features.astype(np.float32)  # what the converted models take
training, unseen = slice(0, 1500), slice(1500, None)

for model in (
    DecisionTreeRegressor(max_depth=8, random_state=0),
    AdaBoostRegressor(n_estimators=20, random_state=0),
):
    model.fit(features[training], target[training])
    converted = to_onnx(model, features[:1], name=type(model).__name__)
    timing = hpcprof.time_model(
        converted, features[unseen], reference=True, others={"scikit-learn": model.predict}
    )
    print(timing, end="\n\n")
