"""Which of a script's statements its scenario needs. The others are the script's own business."""

import ast
import dis
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from inspect import CO_OPTIMIZED
from types import CodeType

_STARTS = {"run", "arun", "run_many", "sweep", "counterfactual", "resume", "replay", "fork"}
_STARTS |= {"estimate", "verify", "survey", "score", "view"}
_STARTS |= {"process_documents", "estimate_documents", "evaluate", "improve"}
_FILLS = ("append", "extend", "insert", "add", "update", "setdefault", "register")
# Calls into libraries that set the process up, and so may bear on any scenario.
_SETS_UP = re.compile(
    r"^sys\.path\.|^os\.environ\.|(^|\.)(seed|manual_seed|load_dotenv|setlocale|setattr|"
    r"setrecursionlimit|filterwarnings|simplefilter|set_\w+|register\w*)$"
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    binds: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    """The global names that it reads when it runs."""
    reads_later: set[str] = field(default_factory=set)
    """Those that the functions in it read when they are called."""
    changes: set[str] = field(default_factory=set)
    """Those whose values it plainly changes, now or in its functions."""
    calls: set[str] = field(default_factory=set)
    """What it calls, as written."""

    @property
    def lines(self) -> range:
        return range(self.node.lineno, (self.node.end_lineno or 0) + 1)

    @property
    def is_definition(self) -> bool:
        return isinstance(self.node, _DEFINITIONS)

    @property
    def is_constant(self) -> bool:
        return isinstance(self.node, ast.Assign | ast.AnnAssign) and not self.calls

    @property
    def is_import(self) -> bool:
        return any(isinstance(node, _IMPORTS) for node in _outside_functions(self.node))


class Script:
    """`is_neighbour` says whether a module of some name is the user's own."""

    def __init__(self, tree: ast.Module, is_neighbour: Callable[[str], bool]) -> None:
        self.statements = [_analyse(node) for node in tree.body if not _is_main_guard(node)]
        self._tree = tree
        imports = dict(_imports_of(tree))
        self._imported = set(imports)
        self._neighbours = {name for name, origin in imports.items() if is_neighbour(origin)}
        self._defined = {
            name: it for it in self.statements if it.is_definition for name in it.binds
        }
        self._ours = {name: origin for name, origin in imports.items() if _is_ours(origin)}
        bound = {name for it in self.statements for name in it.binds}
        self._values = bound - self._imported - self._defined.keys()
        self._starters = [it for it in self.statements if self._starts_a_run(it)]

    @property
    def runs_unguarded(self) -> bool:
        return bool(self._starters)

    def needed(self, target: str = "", *, to_the_end: bool = False) -> dict[Statement, bool]:
        """The statements to run, in order. True marks one that a needed name depends on.

        The others only might change a needed value, and are no reason to touch anything outside.
        A scenario sees the script as it was at its first run, or `to_the_end` at its last line.
        """
        usable = self._usable(to_the_end)
        early = set(usable) if to_the_end else set(self._before_the_first_run())
        names, chosen = self._roots() | {target.partition(".")[0]}, dict[Statement, bool]()
        while True:
            before = len(names), dict(chosen)
            for it in usable:
                if (it.binds | self._changed_by(it)) & names or (it.is_import and it in early):
                    chosen[it] = it not in self._starters
                    names |= it.reads | it.reads_later
                elif it in early and not to_the_end and (it.is_definition or it.is_constant):
                    chosen.setdefault(it, False)
                    is_alias = _is_alias(it.node) and it.reads & names
                    names |= it.reads | (it.binds if is_alias else set())
                elif it in early and self._may_matter(it, names):
                    chosen.setdefault(it, False)
                    names |= it.reads | it.reads_later
                    names |= it.binds if _is_alias(it.node) else set()
            if (len(names), chosen) == before:
                return {it: chosen[it] for it in usable if it in chosen}

    def set_for_a_run(self, target: str) -> set[str]:
        """The globals that the scenario reads, and that are set between runs or under the guard."""
        chosen = self.needed(target)
        guards = [_analyse(node) for node in self._tree.body if _is_main_guard(node)]
        others = [it for it in self.statements if it not in chosen or it in self._starters]
        changed = set[str]().union(*(it.binds | self._changed_by(it) for it in (*guards, *others)))
        return changed & set[str]().union(*(it.reads_later for it in chosen if chosen[it]))

    def _roots(self) -> set[str]:
        """Scenarios, teams, and what a run is handed, such as an intervention."""
        roots = set()
        for name, it in self._defined.items():
            assert isinstance(it.node, _DEFINITIONS)
            if any("scenario" in ast.unparse(mark) for mark in it.node.decorator_list):
                roots.add(name)
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Call) and self._is_start(ast.unparse(node.func)):
                given = [*node.args, *(it.value for it in node.keywords if it.arg != "model")]
                roots |= {it.id for it in given if isinstance(it, ast.Name)} & self._defined.keys()
                if self._is_team_run(callee := ast.unparse(node.func)):
                    roots.add(callee.partition(".")[0])
        return roots

    def _usable(self, to_the_end: bool) -> list[Statement]:
        """Without what depends on a run's result, and what a later run's set-up would overwrite."""
        usable, bound, results = [], set[str](), set[str]()
        early = set(self._before_the_first_run())
        for it in self.statements:
            if it in self._starters:
                # A loop or a `main()` may set a value, and is then followed as far as its run.
                simple = isinstance(it.node, ast.Assign | ast.AnnAssign)
                results |= it.binds
                if simple or to_the_end or it is not self._starters[0]:
                    continue
            elif it.reads & (results - bound) or "get_ipython" in it.reads:
                results |= it.binds
                continue
            elif not (it in early or to_the_end) and (it.binds | self._changed_by(it)) & bound:
                continue
            usable.append(it)
            bound |= set() if it in self._starters else it.binds
        return usable

    def _before_the_first_run(self) -> list[Statement]:
        if not self._starters:
            return self.statements
        return self.statements[: self.statements.index(self._starters[0])]

    def _may_matter(self, it: Statement, names: set[str]) -> bool:
        node = it.node
        if isinstance(node, ast.Assert | ast.Raise) or _is_print(node):
            return False
        reached = self._reached(it)
        reads = it.reads.union(*(other.reads_later for other in reached))
        calls = it.calls.union(*(other.calls for other in reached))
        owners = {callee.partition(".")[0] for callee in calls if "." in callee}
        return bool(
            reads & names & self._values
            or owners & names & self._defined.keys()
            or reads & self._neighbours
            or self._changed_by(it) & self._imported
            or any(map(_SETS_UP.search, calls))
        )

    def _changed_by(self, it: Statement) -> set[str]:
        if it.is_definition:
            return set()
        return it.changes.union(*(other.changes for other in self._reached(it)))

    def _reached(self, it: Statement) -> set[Statement]:
        """The script's own functions and classes that a statement may call."""
        found: set[Statement] = set()
        waiting = [re.split(r"\W", callee)[0] for callee in it.calls if not it.is_definition]
        waiting += it.reads if it.is_definition else []
        while waiting:
            if (other := self._defined.get(waiting.pop())) is not None and other not in found:
                found.add(other)
                waiting += [re.split(r"\W", callee)[0] for callee in other.calls]
        return found

    def _starts_a_run(self, it: Statement) -> bool:
        if it.is_definition:
            return False
        functions = [
            other for other in self._reached(it) if not isinstance(other.node, ast.ClassDef)
        ]
        return any(map(self._is_start, it.calls.union(*(other.calls for other in functions))))

    def _is_start(self, callee: str) -> bool:
        first, _, rest = callee.partition(".")
        if first in self._ours:
            return (rest or self._ours[first]).rpartition(".")[2] in _STARTS
        is_starred = "*" in self._ours and callee not in self._defined
        return (is_starred and callee in _STARTS) or self._is_team_run(callee)

    def _is_team_run(self, callee: str) -> bool:
        has_teams = any("teams" in origin for origin in self._ours.values())
        is_library = callee.partition(".")[0] in self._imported - self._neighbours
        return has_teams and callee.endswith((".run", ".arun")) and not is_library


def _analyse(node: ast.stmt) -> Statement:
    it = Statement(node)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    _read_code(it, compile(ast.Module([node], []), "", "exec", flags, True), top=True, now=True)
    for part in ast.walk(node):
        if isinstance(part, ast.Call):
            it.calls.add(ast.unparse(part.func))
            if isinstance(part.func, ast.Attribute) and part.func.attr in _FILLS:
                it.changes.update(_base_of(part.func))
        elif isinstance(part, ast.Attribute | ast.Subscript) and not isinstance(part.ctx, ast.Load):
            it.changes.update(_base_of(part))
        # An annotation may be text, which pydantic looks up later.
        for hint in filter(None, (getattr(part, name, None) for name in ("annotation", "returns"))):
            it.reads_later.update(re.findall(r"[^\W\d]\w*", ast.unparse(hint)))
    it.changes &= it.reads | it.reads_later | it.binds | _declared_global(node)
    it.changes |= _declared_global(node)
    if isinstance(node, ast.For | ast.With):  # Its own variable is nothing that it depends on.
        own = [node.target] if isinstance(node, ast.For) else [i.optional_vars for i in node.items]
        names = {name.id for t in own if t for name in ast.walk(t) if isinstance(name, ast.Name)}
        it.reads -= names
    return it


def _read_code(it: Statement, code: CodeType, *, top: bool, now: bool) -> None:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS"):
            (it.reads if now else it.reads_later).add(step.argval)
        elif top and step.opname in ("STORE_NAME", "STORE_GLOBAL"):
            it.binds.add(step.argval)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            is_comprehension = inner.co_name.startswith("<") and inner.co_name != "<lambda>"
            at_once = is_comprehension or not inner.co_flags & CO_OPTIMIZED
            _read_code(it, inner, top=False, now=now and at_once)


def _declared_global(node: ast.stmt) -> set[str]:
    return {name for it in ast.walk(node) if isinstance(it, ast.Global) for name in it.names}


def _base_of(node: ast.expr) -> list[str]:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return [node.id] if isinstance(node, ast.Name) else []


def _imports_of(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Each imported name, and the dotted name of what it stands for."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.asname or alias.name.partition(".")[0], alias.name
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                origin = f"{'.' * node.level}{node.module or ''}.{alias.name}"
                if alias.name != "*" or _is_ours(origin):
                    yield alias.asname or alias.name, origin


def _outside_functions(node: ast.AST) -> Iterable[ast.AST]:
    yield node
    if isinstance(node, ast.Try | ast.If):
        for child in ast.iter_child_nodes(node):
            yield from _outside_functions(child)


def _is_ours(origin: str) -> bool:
    return origin.partition(".")[0] == "hubbub"


def _is_alias(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and isinstance(
        node.value, ast.Name | ast.Attribute | ast.Subscript
    )


def _is_print(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and ast.unparse(node).startswith("print(")


def _is_main_guard(node: ast.stmt) -> bool:
    tests = ("__name__ == '__main__'", "'__main__' == __name__")
    return isinstance(node, ast.If) and ast.unparse(node.test) in tests and not node.orelse
