"""Wire the translation track."""

from layerwatch.pipelines.translation import nodes
from layerwatch.pipelines.wiring import Stages, by_name, fitting_stages, grid_nodes, step
from layerwatch.studies import importance, text_tables


def create_stages() -> Stages:
    studied = "network suite study protocol"
    shown = by_name(
        "suite study protocol runs summary differences importance quality documents suspects"
    )
    shown |= by_name("baseline beam", "params:{}") | {"model": "params:model.name"}
    return {
        "ingest": [step(nodes.gather, "source params:data", "training_set held_out suite")],
        "train_model": [
            step(
                nodes.obtain_checkpoint,
                "training_set params:model params:training params:device",
                "checkpoint",
            ),
            step(nodes.build_network, "checkpoint params:model params:device", "network"),
        ],
        **fitting_stages(),
        "evaluate_power": [
            *grid_nodes(output="detector_runs"),
            step(nodes.add_baselines, f"detector_runs {studied} params:beam", "runs"),
            step(
                nodes.meet_documents, "network suite params:traffic params:documents", "documents"
            ),
            step(text_tables.most_suspect, "suite protocol detector values", "suspects"),
            step(nodes.measure_quality, "network suite params:quality", "quality"),
            step(text_tables.text_summary, "runs params:baseline", "summary"),
        ],
        "analyze_layer_importance": [
            step(importance.attention_importance, "detectors", "importance")
        ],
        "report": [step(nodes.write_report, shown, "report figures")],
    }
