"""The `layerwatch` command. Heavy imports wait until a command runs."""

import click

from layerwatch.cli import audit, detect, operate, own

# Kedro adds this group's commands to its own, and refuses a `cli` module without one.
cli = click.Group()


@click.group(
    commands=[detect.fit, detect.check, own.retrain, own.dashboard, audit.audit, *operate.COMMANDS]
)
@click.version_option(package_name="layerwatch")
def main() -> None:
    """Detect that a PyTorch network's inputs have shifted."""
