"""It needs a class that itsdangerous removed in version 2.1, and no file says so."""

import torch
from itsdangerous import JSONWebSignatureSerializer

print("app.py runs, with torch", torch.__version__, "and", JSONWebSignatureSerializer.__name__)
