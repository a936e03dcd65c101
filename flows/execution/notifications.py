"""Telling the recipe's `notify` block of a night that did not finish."""

import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect.blocks.core import Block
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.events.actions import SendNotification
from prefect.events.schemas.automations import AutomationCore, EventTrigger
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError

from camoflow.components.errors import CamoflowError
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import digest
from camoflow.flows.recipes.reading import read_recipe
from camoflow.infra.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contact:
    name: str  # the recipe's
    block: str | None  # as type/name


def find_contact(workspace: Workspace, recipe: Path) -> Contact | None:
    """What the recipe says; or, if it cannot be read, what it said when it last could."""
    try:
        chosen = read_recipe(recipe)
    except (CamoflowError, OSError):
        return _remembered_contact(workspace, recipe)
    return Contact(name=chosen.name, block=chosen.notify)


def remember_contact(workspace: Workspace, recipe: Path) -> Contact | None:
    contact = find_contact(workspace, recipe)
    if contact and contact != _remembered_contact(workspace, recipe):
        write_whole(_contact_file(workspace, recipe), json.dumps(asdict(contact)).encode())
    return contact


def notify_of_failure(workspace: Workspace, recipe: Path, run: FlowRun, reason: str | None) -> None:
    contact = find_contact(workspace, recipe)
    if contact is None or contact.block is None:
        return
    try:
        block: Any = Block.load(contact.block)
        block.notify(f"Run {run.name} ({run.id}): {reason}", subject=f"camoflow: the night of {contact.name} failed")
    except Exception as error:  # each kind of block has errors of its own, and none may stop the next night
        # Its text can hold the webhook's address, which is a secret.
        log.warning("%s could not be told that run %s failed (%s).", contact.block, run.name, type(error).__name__)


def watch_for_cancellations(workspace: Workspace, client: SyncPrefectClient, deployment: UUID, recipe: Path) -> None:
    """Have the server notify. A night that is cancelled before it starts runs no code of ours that could."""
    contact = remember_contact(workspace, recipe)
    if contact is None:
        return
    if contact.block is None:
        stop_watching(client, deployment)
        return
    block_type, _, block_name = contact.block.partition("/")
    try:
        block = client.read_block_document_by_name(block_name, block_type, include_secrets=False)
        _save_automation(client, _on_cancellation(deployment, contact.name, block.id))
    except ObjectNotFound:
        log.warning("Prefect has no block '%s' (type/name), so nobody is told when a night fails.", contact.block)
    except PrefectHTTPStatusError as error:
        log.warning("Prefect will not tell '%s' of cancelled nights: %s", contact.block, error)


def stop_watching(client: SyncPrefectClient, deployment: UUID) -> None:
    for automation in client.read_automations_by_name(_automation_name(deployment)):
        client.delete_automation(automation.id)


def _on_cancellation(deployment: UUID, recipe_name: str, block: UUID) -> AutomationCore:
    cancellations = EventTrigger.model_validate(
        {
            "expect": {"prefect.flow-run.Cancelled"},
            "match_related": {"prefect.resource.id": f"prefect.deployment.{deployment}"},
            "for_each": {"prefect.resource.id"},
        }
    )
    notification = SendNotification(
        block_document_id=block,
        subject=f"camoflow: the night of {recipe_name} was cancelled",
        body="Run {{ flow_run.name }} ({{ flow_run.id }}): {{ flow_run.state.message or 'It was cancelled.' }}",
    )
    return AutomationCore(name=_automation_name(deployment), trigger=cancellations, actions=[notification])


def _save_automation(client: SyncPrefectClient, automation: AutomationCore) -> None:
    existing = client.read_automations_by_name(automation.name)
    if not existing:
        client.create_automation(automation)
    elif existing[0].actions != automation.actions:
        client.update_automation(existing[0].id, automation)


def _automation_name(deployment: UUID) -> str:
    return f"camoflow: cancelled nights of {deployment}"


def _remembered_contact(workspace: Workspace, recipe: Path) -> Contact | None:
    try:
        return Contact(**json.loads(_contact_file(workspace, recipe).read_bytes()))
    except (FileNotFoundError, ValueError):  # a power cut can leave it empty
        return None


def _contact_file(workspace: Workspace, recipe: Path) -> Path:
    # Counted from the workspace where it can be, so that it is still found when both are moved.
    project = workspace.root.parent
    place = recipe.relative_to(project) if recipe.is_relative_to(project) else recipe
    return workspace.root / "notify" / f"{digest(str(place))}.json"
