"""Follow the project's own imports, and collect what each file needs from outside."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from accelpin.models.findings import Origin
from accelpin.models.values import frozen
from accelpin.verify.finder import Module, ModuleFinder, SearchPath
from accelpin.verify.project import Project, is_package
from accelpin.verify.sources import Guard, Import, PathChange, Sources

_NOT_LIBRARIES = ("__future__", "__main__")
_NAMES_OF_EVERY_MODULE = ("__doc__", "__file__", "__name__", "__package__", "__path__", "__spec__")


@frozen
class ImportedName:
    """A module, or a name in it."""

    module: str
    name: str = ""  # "*" for a star import; an attribute can have dots
    is_attribute: bool = False  # read as module.name, and not by `from module import name`

    @property
    def top_level(self) -> str:
        return self.module.partition(".")[0]

    @property
    def is_call(self) -> bool:
        """Whether it is a function that the code calls on import, and that verify calls too."""
        return self.name.endswith("()")

    def __str__(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module


@frozen
class Use:
    """A line of the project that needs a module or a name."""

    imported: ImportedName
    origin: Origin
    guard: Guard


@frozen
class MissingModule:
    """A line that imports a module of the project's own, or a name in one, that does not exist."""

    use: Use
    file: str | None  # where it would be
    is_name: bool = False  # the module exists, but has no such name or submodule


@dataclass
class Node:
    """What importing one file, or one entry point, does directly."""

    imports: list[str] = field(default_factory=list)  # the project's files that it always imports
    uses: list[Use] = field(default_factory=list)  # of modules from outside the project
    missing: list[MissingModule] = field(default_factory=list)
    path_changes: dict[PathChange, None] = field(default_factory=dict)  # also by what it imports


class ImportGraph:
    """Each file is visited once, with the `sys.path` of the first program that imports it."""

    def __init__(
        self, project: Project, sources: Sources, finder: ModuleFinder, roots: Sequence[str]
    ) -> None:
        """`roots` are the project's directories that every program has on its path."""
        self.nodes: dict[str, Node] = {}  # by file
        self.entry_points: dict[str, Node] = {}  # by the name that messages use
        self.uses: list[Use] = []  # in the order in which Python would get to them
        self._project = project
        self._sources = sources
        self._finder = finder
        self._roots = tuple(roots)
        self._path = SearchPath(self._roots)  # of the program that is being followed
        self._paths_of_guarded: dict[str, SearchPath] = {}  # for files behind a guarded import

    def add_entry_module(self, module: str) -> None:
        """Follow `import module`, as run from the project's root."""
        node = self.entry_points[module] = Node()
        self._path = SearchPath(self._roots)
        found = self._finder.top_level(module, self._path, importer=None)
        if found:
            self._run(self._descend(node, found, module.split(".")[1:]))

    def add_entry_script(self, file: str) -> None:
        """Follow `python file`."""
        self.entry_points[self._project.origin(file).file] = Node(imports=[file])
        self._add_program(file)

    def add_other_files(self) -> None:
        """Follow the files that no entry point imports. Scripts go first, as they set the path."""
        directories = {os.path.dirname(file) for file in self._project.files}
        packages = set(filter(is_package, directories))
        for file in sorted(self._project.files, key=lambda file: os.path.dirname(file) in packages):
            self._add_program(file)

    def reached_from(self, entry_points: Iterable[str]) -> Mapping[str, str]:
        """Map each file that these entry points always import to the nearest of them."""
        reached: dict[str, str] = {}
        pending = deque((self.entry_points[name], name) for name in entry_points)
        while pending:
            node, entry_point = pending.popleft()
            for file in node.imports:
                if file not in reached:
                    reached[file] = entry_point
                    pending.append((self.nodes[file], entry_point))
        return reached

    def _add_program(self, file: str) -> None:
        if file in self.nodes:
            return
        directory = os.path.dirname(file)
        above_package = directory
        while above_package != self._project.root and is_package(above_package):
            above_package = os.path.dirname(above_package)
        # A file in a package is imported as its member, or less often run as a script.
        own_path = SearchPath((above_package, *self._roots), (directory,))
        self._path = self._paths_of_guarded.get(file, own_path)
        self._run(iter([file]))

    def _run(self, files: Iterator[str]) -> None:
        """Visit files depth first, like Python. A chain of imports can be too long to recurse."""
        stack = [files]
        while stack:
            file = next(stack[-1], None)
            if file is None:
                stack.pop()
            elif file in self.nodes:
                for change in self.nodes[file].path_changes:
                    self._path = self._path.changed(change, self._project.root)
            else:
                self.nodes[file] = Node()
                stack.append(self._visit(file))

    def _visit(self, file: str) -> Iterator[str]:
        """Yield each file that this one imports. The caller visits it before this one goes on."""
        node = self.nodes[file]
        source = self._sources.get(file)
        for step in source.steps:
            if isinstance(step, PathChange):
                node.path_changes[step] = None
                self._path = self._path.changed(step, self._project.root)
            else:
                yield from self._follow(node, file, step)
        external = {use.imported.top_level for use in node.uses}
        for line, module, name in source.attributes:
            imported = ImportedName(module, name, is_attribute=True)
            if imported.top_level in external:
                self._add_use(node, Use(imported, self._project.origin(file, line), Guard.NONE))

    def _follow(
        self, node: Node, file: str, statement: Import, is_implied: bool = False
    ) -> Iterator[str]:
        parts = statement.module.split(".") if statement.module else []
        imported = ImportedName("." * statement.level + statement.module, statement.name)
        if statement.level:
            directory = os.path.normpath(os.path.join(file, *[os.pardir] * statement.level))
            start = self._finder.package(directory)
        elif parts[0] in _NOT_LIBRARIES:
            return
        else:
            found = self._finder.top_level(statement.module, self._path, importer=file)
            if found is None:
                origin = self._project.origin(file, statement.line)
                self._add_use(node, Use(imported, origin, statement.guard))
                return
            start = found
            del parts[0]
        module = self._find_below(start, parts)
        if statement.guard is not Guard.NONE:
            member = self._finder.submodule(module.directories, statement.name) if module else None
            for guarded in (module, member):
                if guarded and guarded.file:
                    self._paths_of_guarded.setdefault(guarded.file, self._path)
            return
        yield from self._descend(node, start, parts)
        if module is None:
            use = Use(imported, self._project.origin(file, statement.line), Guard.NONE)
            paths = [os.path.join(parent, *parts) + ".py" for parent in start.directories]
            node.missing.append(MissingModule(use, paths[0] if paths else None))
        elif statement.name:
            if self._lacks(module, statement.name, importer=file):
                use = Use(imported, self._project.origin(file, statement.line), Guard.NONE)
                paths = [os.path.join(d, f"{statement.name}.py") for d in module.directories]
                node.missing.append(MissingModule(use, paths[0] if paths else None, is_name=True))
            yield from self._follow_name(
                node, module, statement.name, importer=file, is_implied=is_implied
            )

    def _lacks(self, module: Module, name: str, importer: str) -> bool:
        """Whether it is certain that `from module import name` finds nothing."""
        if name == "*" or name in _NAMES_OF_EVERY_MODULE or module.file is None:
            return False
        source = self._sources.get(module.file)
        is_set_by_this_import = module.file == importer and name in source.bound_once
        if source.has_other_names or (name in source.bound and not is_set_by_this_import):
            return False
        return self._finder.submodule(module.directories, name) is None

    def _follow_name(
        self, node: Node, module: Module, name: str, *, importer: str, is_implied: bool
    ) -> Iterator[str]:
        """Follow the second half of `from module import name`."""
        source = self._sources.get(module.file) if module.file else None
        names = source.exported if source and name == "*" else (name,)
        for wanted in names:
            # A package's own name hides a submodule, unless this very import is what sets it.
            is_own_name = source and wanted in source.bound and module.file != importer
            if not is_own_name and self._finder.submodule(module.directories, wanted):
                yield from self._descend(node, Module(None, module.directories), [wanted])
        if not (source and module.file and name in source.bound_once) or is_implied:
            return
        # After `try: import name` and `except: pass`, a failure shows here as a missing name.
        for step in source.steps:
            if isinstance(step, Import) and step.binds == name and step.guard is Guard.TRY:
                required = replace(step, guard=Guard.NONE)
                yield from self._follow(node, module.file, required, is_implied=True)

    def _descend(self, node: Node, module: Module, parts: Sequence[str]) -> Iterator[str]:
        """Yield the files of a module and then of its submodule `parts`, with those between."""
        current: Module | None = module
        for part in (*parts, ""):
            if current is None:
                return
            if current.file:
                node.imports.append(current.file)
                yield current.file
                node.path_changes.update(self.nodes[current.file].path_changes)
            current = self._finder.submodule(current.directories, part) if part else None

    def _find_below(self, module: Module, parts: Sequence[str]) -> Module | None:
        for part in parts:
            if module.file is None and not module.directories:
                break  # its contents are not known
            found = self._finder.submodule(module.directories, part)
            if found is None:
                return None
            module = found
        return module

    def _add_use(self, node: Node, use: Use) -> None:
        node.uses.append(use)
        self.uses.append(use)
