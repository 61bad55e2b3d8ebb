import grimp
import networkx as nx


def test_no_modules_import_each_other_even_for_types():
    imports = grimp.build_graph("hubbub", cache_dir=None)
    # The public face loads its names when they are first used.
    modules = imports.modules - {"hubbub"}
    graph = nx.DiGraph(
        (module, imported)
        for module in modules
        for imported in imports.find_modules_directly_imported_by(module)
    )
    assert len(graph) > 300
    assert [group for group in nx.strongly_connected_components(graph) if len(group) > 1] == []
