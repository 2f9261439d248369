"""The description of a runtime: what it needs, what it takes, and where its adapter is."""

import importlib.util
import pkgutil
from dataclasses import dataclass

from ads.artifact.model_file import VARIANTS, ModelFile
from ads.base.errors import InputError, UnavailableError, first_line
from ads.runtimes.adapter import Adapter, Settings
from ads.runtimes.census import Census


@dataclass(frozen=True)
class Runtime:
    """Its functions are named as "module:name", so that listing runtimes imports none of them."""

    name: str
    opener: str
    """Takes a `ModelFile` and `Settings`, and returns an `Adapter`."""
    modules: tuple[str, ...]
    """What must be installed."""
    install_hint: str
    probe: str | None = None
    """Raises `UnavailableError` if it is installed and still cannot run, as when the hardware is missing."""
    needs_weights: bool = False
    """It runs the checkpoint in the export folder, and not the ONNX graph."""
    variants: tuple[str, ...] = VARIANTS
    options: tuple[str, ...] = ()
    """The fields of `Settings` that it heeds, besides `threads`."""
    census: str | None = None
    """Takes a `ModelFile`, and returns the `Census` of the integer kernels that the runtime makes of it on this CPU."""
    devices: str | None = None
    """Lists the names of the devices that it finds."""

    @property
    def installed(self) -> bool:
        return all(importlib.util.find_spec(module) for module in self.modules)

    def require_installed(self) -> None:
        if not self.installed:
            raise UnavailableError(f"The runtime {self.name} is not installed. {self.install_hint}")

    def require_importable(self) -> None:
        self.require_installed()
        try:
            pkgutil.resolve_name(self.opener)
        except (ImportError, OSError) as error:
            raise UnavailableError(
                f"The runtime {self.name} is installed, but does not import ({first_line(error)}). Reinstall it."
            ) from error

    def require(self) -> None:
        """Raise `UnavailableError` unless it can run here. Imports the runtime."""
        self.require_importable()
        if self.probe is not None:
            pkgutil.resolve_name(self.probe)()

    def require_options(self, settings: Settings) -> None:
        if unheeded := [name for name in settings.options if name not in self.options]:
            raise InputError(f"{self.name} has no option {unheeded[0]!r}. It has: {', '.join(self.options) or 'none'}.")

    def require_variant(self, file: ModelFile) -> None:
        if file.card.variant not in self.variants:
            raise UnavailableError(
                f"{self.name} runs {' and '.join(self.variants)} files, and {file.path} is "
                f"{file.card.variant}. Choose another runtime or file."
            )

    def has_census(self, settings: Settings) -> bool:
        return self.census is not None and (settings.device or "CPU").upper() == "CPU"

    def take_census(self, file: ModelFile) -> Census:
        assert self.census is not None
        return pkgutil.resolve_name(self.census)(file)

    def open(self, file: ModelFile, settings: Settings) -> Adapter:
        self.require()
        return pkgutil.resolve_name(self.opener)(file, settings)
