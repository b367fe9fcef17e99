"""Use the extension that was just built, and train xgboost without NCCL."""

import importlib

import numpy
import torch
import xgboost

importlib.import_module("twice")  # after torch, whose libraries it links to
doubled = torch.ops.example.twice(torch.tensor([1.0, 2.0])).tolist()
assert doubled == [2.0, 4.0]

rows = numpy.arange(100).reshape(-1, 1)
data = xgboost.DMatrix(rows, label=rows >= 50)
predicted = xgboost.train({"objective": "binary:logistic"}, data).predict(data) > 0.5
assert (predicted == (rows >= 50).ravel()).all()
print(f"twice([1, 2]) = {doubled}; xgboost {xgboost.__version__} has learnt its threshold")
