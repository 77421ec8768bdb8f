"""Wire the image track."""

from layerwatch.pipelines.image import nodes
from layerwatch.pipelines.wiring import Stages, by_name, fitting_stages, grid_nodes, step
from layerwatch.studies import accuracy, importance, streams, tables


def create_stages() -> Stages:
    shown = by_name("suite study protocol runs summary differences harm importance accuracy delays")
    shown |= {"baseline": "params:baseline", "tolerance": "params:harm_tolerance"}
    shown |= {"every": "params:false_alarm_every", "traffic": "traffic"}
    model = "params:model params:training params:device"
    return {
        "ingest": [step(nodes.hold_out, "source params:data", "training_set held_out")],
        "train_model": [
            step(nodes.obtain_weights, f"training_set {model}", "weights"),
            step(nodes.build_network, "weights held_out params:model params:device", "network"),
        ],
        **fitting_stages(),
        "evaluate_power": [
            step(nodes.shift_images, "network held_out protocol params:shifts", "suite"),
            step(tables.harm, "network suite protocol params:harm_tolerance", "harm"),
            *grid_nodes(output="runs"),
            step(nodes.meet_traffic, "network held_out params:traffic", "traffic"),
            step(tables.summary, "runs", "summary"),
            step(accuracy.accuracy_table, "network suite protocol detectors values", "accuracy"),
            step(
                streams.stream_delays, f"suite protocol detector values {shown['every']}", "delays"
            ),
        ],
        "analyze_layer_importance": [step(importance.block_importance, "detectors", "importance")],
        "report": [step(nodes.write_report, shown, "report figures")],
    }
