"""Exciters, governors and stabilizers that ANDES lacks or solves wrongly, as ANDES models that take their place."""

from engine.grids.controls import corrections, exciters, governors

OWN_MODELS: dict[str, type] = {
    model.__name__: model for model in (*exciters.EXCITERS, *governors.GOVERNORS, *corrections.CORRECTED)
}
