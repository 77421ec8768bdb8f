"""Wire the pipeline `robustness`."""

from layerwatch.pipelines.robustness import measuring, training
from layerwatch.pipelines.wiring import Stages, by_name, step
from layerwatch.robustness.audit.evidence import TABLES


def create_stages() -> Stages:
    raw, networks, attacks = "raw_set held_out", "networks held_out", "params:attacks"
    model, recipes = "params:model params:training", "params:recipes params:device"
    cleaned = "training_set changes_table cleaning_table"
    attacked = "attacks_table distances_table attacked survivors"
    reliability = "natural_table hardening_table reliability_table"
    certified = f"{networks} attacks_table survivors params:recipes params:smoothing"
    audited = by_name(" ".join(TABLES), "{}_table") | {"settings": "params:audit"}
    shown = by_name("robustness attacks distances beyond_norms natural hardening", "{}_table")
    shown |= by_name("reliability changes repairs audit", "{}_table") | by_name("attacked painted")
    return {
        "ingest": [step(training.hold_out, "source params:data", raw)],
        "clean_data": [
            step(training.clean, f"{raw} params:faults params:model params:device", cleaned),
            step(training.plant_errors, f"{raw} params:planted params:device", "repairs_table"),
        ],
        "train_model": [
            step(training.train_autoencoder, "training_set params:device", "codec"),
            step(training.build_autoencoder, "codec held_out params:device", "autoencoder"),
            step(training.train_networks, f"training_set autoencoder {model} {recipes}", "weights"),
            step(training.build_networks, f"weights held_out params:model {recipes}", "networks"),
        ],
        "measure": [
            step(measuring.attack, f"{networks} {attacks}", attacked),
            step(
                measuring.attack_beyond_norms,
                f"networks autoencoder held_out {attacks}",
                "beyond_norms_table painted",
            ),
            step(
                measuring.measure_reliability,
                f"{networks} params:reliability params:recipes",
                reliability,
            ),
        ],
        "certify": [step(measuring.certify_networks, certified, "robustness_table")],
        "audit": [step(measuring.audit_networks, audited, "audit_table audit")],
        "report": [
            step(
                measuring.write_report, shown | {"smoothing": "params:smoothing"}, "report figures"
            )
        ],
    }
