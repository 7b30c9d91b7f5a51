"""Write a fit to its file, and read it back."""

from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
lazy import torch

from bayes_w2v.common.files import containers
from bayes_w2v.common.isolation import isolated
from bayes_w2v.posterior.belief import Belief
from bayes_w2v.posterior.parameters import Parameters
from bayes_w2v.storage.migrations import migrate
from bayes_w2v.storage.schema import AXIS, FORMAT, RULES, SECTIONS, Document
lazy from bayes_w2v.kernels.logits import Energy
lazy from bayes_w2v.models import energies
lazy from bayes_w2v.models.families import FAMILIES, Family
lazy from bayes_w2v.models.model import Model
lazy from bayes_w2v.models.program import ModelFunction
lazy from bayes_w2v.storage.models import restored_model, stored_prior


def write(fit: Belief, path: str | PathLike[str]) -> None:
    fit, selected = fit.origin or (fit, None)
    parameters, energy = fit.parameters, fit.parameters.energy
    held: dict[str, object] = {
        "words": parameters.words,
        "contexts": parameters.contexts,
        "frame": fit.frame,
        "weighting": fit.weighting,
        "conditional": fit.conditional,
        "slices": fit.sliced,
    }
    if fit.distribution is not None:
        held[fit.distribution.kind] = fit.distribution
    if fit.calibration is not None:
        held[fit.calibration.section] = fit.calibration
    if fit.weighting is not None:
        held[RULES[type(fit.weighting.window)]] = fit.weighting.window
    sections = {name: SECTIONS[name].stored(x) for name, x in held.items() if x is not None}
    if fit.sliced is not None:
        sections["slices"]["axes"] = list(map(AXIS.stored, fit.sliced.axes))
    sections["prior"], sections["prior_sites"] = stored_prior(fit), dict(fit.prior_sites)
    sections["energy"] = {name: x.numpy() for name, x in energy.module.state_dict().items()}
    arrays = {
        f"{section}.{name}": values.pop(name)
        for section, values in sections.items()
        for name in list(values)
        if isinstance(values[name], np.ndarray)
    }
    document = {
        "selected": selected and int(selected),
        "family": parameters.family.name,
        "energy_name": energy.name,
        "energy_is_built_in": type(energy) in energies.BUILT_IN.values(),
        "joint": parameters.joint,
        "settings": fit.settings,
        "history": fit.history.to_dict("tight"),
        "diagnostics": None if fit.diagnostics is None else fit.diagnostics.to_dict("tight"),
    }
    containers.write(path, "fit", FORMAT, document | sections, arrays)


def read(
    path: str | PathLike[str],
    energy: energies.EnergyFunction | None,
    model: Model | ModelFunction | None,
) -> tuple[Belief, int | None]:
    """The whole fit and, if one of its slices was saved, that slice's number."""
    document, arrays, version = containers.read(path, "fit", FORMAT)
    for key, array in arrays.items():
        section, name = key.split(".", 1)
        document[section][name] = array
    migrate(document, version)

    def restored(*names: str, **more: object) -> Any:
        """The first of these sections that the file has."""
        return next(
            (SECTIONS[n].restored(document[n], **more) for n in names if n in document), None
        )

    given, function = (model, None) if model and isinstance(model, Model) else (None, model)
    name, frame = document["settings"]["model"], restored("frame")
    if model is not None and name != (
        given.settings["model"] if given else energies.name_of(model)
    ):
        raise ValueError(f"This is a fit of {name}, and model= is {model!r:.60}")
    if given and not document["energy_is_built_in"]:
        energy = energy or given.energy.frozen()
    parameters = Parameters(
        restored("words"),
        restored("contexts"),
        document["joint"],
        given.cell_family if given else _family(document["family"]),
        _energy(document, energy),
    )
    axes = document.get("slices", {}).get("axes", [])
    fit = Belief(
        parameters=parameters,
        frame=frame,
        distribution=restored("gaussian", "shared", parameters=parameters, frame=frame)
        or (restored("drawn", energy=parameters.energy) if "drawn" in document else None),
        weighting=restored("weighting", window=restored(*RULES.values())),
        history=pd.DataFrame.from_dict(document["history"], "tight"),
        settings=document["settings"],
        calibration=restored("refits", "calibration"),
        diagnostics=(table := document["diagnostics"]) and pd.DataFrame.from_dict(table, "tight"),
        prior_sites=document["prior_sites"],
        conditional=restored("conditional"),
        sliced=restored("slices", axes=list(map(AXIS.restored, axes))),
    )
    prior = document.get("prior", {})
    later = {"restore_program": partial(_program, prior, None, None)}
    own = later if model is None else {"program": _program(prior, given, function, fit)}
    return Belief(**vars(fit) | own), document.get("selected")


@isolated
def _program(
    prior: Document, given: Model | None, function: ModelFunction | None, fit: Belief
) -> Model | None:
    return restored_model(fit, prior, given, function)


def _family(name: str) -> Family | None:
    """``None`` stands for the default, which so needs no torch until it is used."""
    if name != "softmax" and name not in FAMILIES:
        raise ValueError(
            f"This fit has a family of your own, {name}, and files hold no code. "
            "Pass it back: load(path, model=...)."
        )
    return None if name == "softmax" else FAMILIES[name]


def _energy(document: Document, given: energies.EnergyFunction | None) -> Energy | None:
    """A built-in energy or the user's own, with its saved weights; ``None`` for the default."""
    name, dim = document["energy_name"], document["words"]["vectors"].shape[1]
    if document["energy_is_built_in"] and name == "Dot" and given is None:
        return None
    if document["energy_is_built_in"]:
        if given is not None and energies.as_energy(given, dim).name != name:
            raise ValueError(f"This fit has the built-in energy {name}; leave energy= out")
        given = energies.BUILT_IN[name]() if given is None else given
    elif given is None:
        raise ValueError(
            f"This fit has an energy of your own, {name}, and files hold no code. "
            "Pass it back: load(path, energy=...)."
        )
    energy = energies.as_energy(given, dim)
    module = energy.module
    weights = {key: torch.from_numpy(value) for key, value in document["energy"].items()}
    shapes = [{k: tuple(v.shape) for k, v in s.items()} for s in (weights, module.state_dict())]
    if shapes[0] != shapes[1]:
        raise ValueError(f"The saved {name} has the weights {shapes[0]}, but this one {shapes[1]}")
    module.load_state_dict(weights)
    return energy.frozen()
