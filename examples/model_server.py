"""A threaded server of a digit classifier under watch. It needs the extra `pipelines`.

`python examples/model_server.py` serves POST /predict and GET /metrics on port 8000.
With `--demonstrate`, it sends itself clean digits, then noisy ones, and stops.
"""

import json
import sys
import threading
from http.client import HTTPConnection
from http.server import ThreadingHTTPServer
from pathlib import Path

import torch
from prometheus_client import CollectorRegistry, MetricsHandler, generate_latest

from layerwatch import Detector
from layerwatch.files.image_sets import load_image_set
from layerwatch.models.small_cnn import small_cnn
from layerwatch.models.training import Training, train


def main(port: int = 8000, demonstrate: bool = False) -> None:
    training, held_out = load_image_set("digits", Path(), None, None).hold_out(2000, seed=0)
    model, registry = small_cnn(), CollectorRegistry()
    train(model, training, Training(epochs=4, batch_size=64, learning_rate=0.05))
    reference, traffic = held_out[:1500], held_out.images[1500:] / 255
    detector = Detector(model).fit(reference.images / 255, labels=reference.labels)

    class Handler(MetricsHandler.factory(registry)):
        def do_POST(self) -> None:
            images = torch.tensor(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            with torch.inference_mode():
                answers = model(images).argmax(1).tolist()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answers).encode())

    with (
        detector.watch(on_alarm=print) as monitor,
        ThreadingHTTPServer(("127.0.0.1", port), Handler) as server,
    ):
        monitor.export_metrics(registry, model="digits")
        if not demonstrate:
            return server.serve_forever()
        threading.Thread(target=server.serve_forever).start()
        noisy = (traffic + 0.6 * torch.randn_like(traffic)).clamp(0, 1)
        for name, images in (("clean", traffic), ("noisy", noisy)):
            print(f"Sending {name} digits")
            for batch in images.split(10):
                client = HTTPConnection("127.0.0.1", server.server_port)
                client.request("POST", "/predict", json.dumps(batch.tolist()))
                client.getresponse().read()
            lines = generate_latest(registry).decode().splitlines()
            print(*(line for line in lines if not line.startswith("#")), sep="\n")
        return server.shutdown()


if __name__ == "__main__":
    main(demonstrate="--demonstrate" in sys.argv)
