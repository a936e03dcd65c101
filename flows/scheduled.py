"""The flow that deployments call. A worker passes only JSON, so it takes the recipe's path."""

from prefect import flow

from camoflow.flows.camdiff import camdiff_flow
from camoflow.flows.recipes import read_recipe


@flow(name="recipe", persist_result=False)
def run_recipe(recipe: str) -> None:
    camdiff_flow(read_recipe(recipe))
