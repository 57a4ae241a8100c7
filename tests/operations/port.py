"""A client for the port that --metrics-listen opens."""

import http.client

from tests.harness import PATIENCE, unused_port


class Port:
    def __init__(self, number: int = 0) -> None:
        self.number = number or unused_port()
        self.address = f"127.0.0.1:{self.number}"
        self.flag = f"--metrics-listen={self.address}"

    def get(self, path: str) -> tuple[int, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.number, timeout=PATIENCE)
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()

    def samples(self) -> dict[str, float]:
        lines = self.get("/metrics")[1].splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {series: float(value) for series, value in pairs}

    def value(self, name: str, /, **labels: str) -> float:
        """The sum of the samples that have these labels. There must be one."""
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        values = [
            value
            for series, value in self.samples().items()
            if series.partition("{")[0] == name and all(label in series for label in wanted)
        ]
        assert values, f"no sample of {name} {labels}"
        return sum(values)
