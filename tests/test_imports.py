import graphlib

import grimp


def test_no_module_imports_itself_through_others():
    """Imports inside functions, and those for type checking, count too."""
    graph = grimp.build_graph("actune", "search_spaces", "workers", "service", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "service.analysis.sentences" in imports["service.analysis.leaderboard"]
    graphlib.TopologicalSorter(imports).prepare()  # its error names the circle
