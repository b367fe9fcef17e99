#include <Python.h>
#include <ATen/ops/add.h>
#include <torch/library.h>

TORCH_LIBRARY(example, library) {
    library.def("twice", [](const at::Tensor& x) { return at::add(x, x); });
}

// Importing the module registers the operator.
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "twice", nullptr, -1};
PyMODINIT_FUNC PyInit_twice() { return PyModule_Create(&module); }
