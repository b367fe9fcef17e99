"""Choose one version of each package for a request. All I/O goes through a Repository.

Start at `resolver.py`. Three words are particular to accelpin:

- The *stack* is the vendor's packages, such as torch, torch-musa and torchvision.
- The *anchor* is the package that the rest of the stack is compiled against, usually torch.
- A *row* is a rule that lists which versions of the stack work together on which SDK.
"""
