from pathlib import Path

import grimp

import fusenode
from fusenode.jit.sources import source_files

ROOT = Path(fusenode.__file__).parents[1]


def file_of(module):
    path = ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def test_every_import_that_a_real_parser_finds_is_watched():
    graph = grimp.build_graph("fusenode", cache_dir=None)
    users = graph.find_downstream_modules("fusenode.jit")
    assert users
    for module in users:
        imported = set(map(file_of, graph.find_upstream_modules(module)))
        assert imported <= source_files(file_of(module), module), module
