import importlib
import pkgutil

import edge_tracker


def test_every_module_imports():
    """CI also runs this on Python 3.10, where it detects the use of newer syntax and standard library names."""
    module_names = [module.name for module in pkgutil.walk_packages(edge_tracker.__path__, "edge_tracker.")]
    module_names.remove("edge_tracker.__main__")  # Importing it runs the command line.

    for module_name in module_names:
        assert importlib.import_module(module_name).__name__ == module_name
