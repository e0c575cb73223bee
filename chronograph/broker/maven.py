"""Downloads from Maven repositories, through jgo."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jgo.config import GlobalSettings
from jgo.constants import MAVEN_CENTRAL_URL
from jgo.maven import MavenContext, PythonResolver
from jgo.parse import Coordinate
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from chronograph.model.errors import ChronographError


def download(coordinates: Sequence[str], journal: Path) -> list[Path]:
    """Fetch jars and their dependencies into the local Maven repository. Only one caller at a time may use `journal`.

    jgo writes straight to a file's final name and trusts it from then on. So `journal` names the file being written,
    and the next call deletes what an interrupted one left.
    """
    if journal.exists() and (partial := journal.read_text(encoding="utf-8")):
        Path(partial).unlink(missing_ok=True)
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.completed} files  {task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=None)

        class Resolver(PythonResolver):
            def download(self, artifact: Any) -> Path | None:
                progress.update(task, description=artifact.filename, advance=1)
                if not progress.console.is_terminal and artifact.filename.endswith(".jar"):
                    progress.console.print(f"  {artifact.filename}", highlight=False)
                journal.write_text(str(artifact.cached_path), encoding="utf-8")
                path = super().download(artifact)
                journal.unlink()
                return path

        try:
            return _resolve(coordinates, Resolver())
        except (OSError, RuntimeError, ValueError) as error:
            raise ChronographError(
                f"Could not download {', '.join(coordinates)}: {error}\n"
                "Check the coordinates and that Maven Central can be reached, then try again; finished files are kept."
            ) from error


def _resolve(coordinates: Sequence[str], resolver: PythonResolver) -> list[Path]:
    settings = GlobalSettings.load()
    repositories = {"central": MAVEN_CENTRAL_URL, **settings.repositories}
    context = MavenContext(resolver=resolver, repo_cache=settings.repo_cache, remote_repos=repositories)
    # Unless "raw", each coordinate dictates versions to the others: log4j would put kafka-clients 3 under Kafka 4.
    wanted = [Coordinate.parse(coordinate) for coordinate in coordinates]
    for coordinate in wanted:
        coordinate.raw, coordinate.scope = True, "compile"
    direct, transitive = resolver.resolve([context.create_dependency(coordinate) for coordinate in wanted])
    needed = [*direct, *(each for each in transitive if each.scope in ("compile", "runtime"))]
    return [each.artifact.resolve() for each in needed if each.artifact.packaging == "jar"]
