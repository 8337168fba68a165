"""A client of the review server, which sends the requests that the page sends."""

import httpx2

from corpuskit.review.server import open_review


class ReviewClient:
    def __init__(self, url, corpus="en-vi"):
        self.url, self.corpus = url, corpus
        self.base_url, self.secret = url.split("/#")
        self.http = httpx2.Client(base_url=self.base_url, trust_env=False, timeout=120, verify=False)

    def post(self, path, body=None, **headers):
        return self.http.post(f"/api/{path}", json=body, headers={"authorization": f"Bearer {self.secret}"} | headers)

    def call(self, name, body=None):
        response = self.post(name if name in ("apply", "dataset") else f"{self.corpus}/{name}", body)
        assert response.status_code == 200, response.text
        return response.json()

    def find_pairs(self, **query):
        return self.call("page", {"query": query, "limit": 200})["pairs"]

    def decide(self, pair, action, **fields):
        """Return the changes that undo the decision."""
        change = {"conditions": pair["conditions"], "values": [{"action": action, **fields}]}
        return self.call("decide", [change | {"is_label": action == "label"}])


def start_client(exit_stack, directory, corpus="en-vi", **options):
    client = ReviewClient(exit_stack.enter_context(open_review(directory, **options)).url, corpus)
    exit_stack.callback(client.http.close)
    return client
